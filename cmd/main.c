// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The command table, and the exit status. */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <locale.h>

#include "args/grammar.h"
#include "commands.h"
#include "format/json.h"
#include "host/limits.h"
#include "host/signals.h"

static const struct {
	command_fn *run;
	bool ends_on_signal; /* with a result; the others simply die of it */
} handlers[CMD_COUNT] = {
	[CMD_PROG_LIST] = { cmd_prog_list, false },
	[CMD_PROG_PROFILE] = { cmd_prog_profile, true },
	[CMD_PROG_TRACE] = { cmd_prog_trace, true },
	[CMD_PROG_ANNOTATE] = { cmd_prog_annotate, true },
	[CMD_PROG_BENCH] = { cmd_prog_bench, true },
	[CMD_UPROBE_LIST] = { cmd_uprobe_list, false },
	[CMD_UPROBE_PROFILE] = { cmd_uprobe_profile, true },
	[CMD_UPROBE_TRACE] = { cmd_uprobe_trace, true },
	[CMD_DIFF] = { cmd_diff, false },
	[CMD_TOP] = { cmd_top, true },
#ifdef HAVE_LIBEVENT
	[CMD_SERVE] = { cmd_serve, true },
#endif
	[CMD_FEATURE] = { cmd_feature, false },
	[CMD_METRIC_LIST] = { cmd_metric_list, false },
	[CMD_COMPLETION] = { cmd_completion, false },
	[CMD_VERSION] = { cmd_version, false },
	[CMD_HELP] = { cmd_help, false },
};

/* libbpf's hints can mislead, as the one about ulimit -l does, so they show only under --debug. */
static int PRINTF(2, 0) log_libbpf(enum libbpf_print_level level, const char *format, va_list list)
{
	AUTO_FREE char *text = NULL;

	if (!log_is_verbose() || level == LIBBPF_DEBUG)
		return 0;
	text = xvasprintf(format, list);
	for (char *rest = text; rest && *rest;)
		log_debug("%s", strsep(&rest, "\n"));
	return 0;
}

/* Were one closed, a map or a result file would take its number and receive its text. */
static void occupy_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY);
	while (fd >= 0 && fd <= STDERR_FILENO);
	fd_close(&fd);
}

static int run(const struct args *args)
{
	AUTO(output_freep) struct output *output = NULL;
	AUTO_FREE char *name = command_name(&commands[args->command]);
	int status;

	if (!handlers[args->command].run)
		return log_err(-EUSAGE, "this build has no '%s'; rebuild after 'make deps'", name);
	if (!handlers[args->command].ends_on_signal)
		signals_unblock();
	status = output_open(args->output, &output) ?: handlers[args->command].run(args, output);
	if (status < 0)
		return status;
	return output_flush(output) ?: status;
}

/* On stdout even with -o, whose earlier file a failure leaves alone. */
static void print_json_error(const struct args *args)
{
	AUTO_JSON struct json_object *object = jv_object();

	jv_set(object, "error", jv_text(log_last_error()));
	jv_print(stdout, object, args->pretty);
}

int main(int argc, char **argv)
{
	AUTO(args_clear) struct args args = {};
	int status;

	signals_block();
	occupy_standard_descriptors();
	setvbuf(stderr, NULL, _IOLBF, 0);
	/* For the widths of characters; numbers are written the same everywhere. */
	setlocale(LC_CTYPE, "");
	limits_raise();
	libbpf_set_print(log_libbpf);

	status = args_parse(argc, argv, &args);
	if (args.debug)
		log_set_level(LOG_VERBOSE);
	status = status ?: run(&args);
	if (status >= 0)
		return status;
	if (args.format == FORMAT_JSON)
		print_json_error(&args);
	return status == -EUSAGE ? STATUS_USAGE : STATUS_FAILED;
}
