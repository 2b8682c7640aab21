// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The command table, and the exit status. */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <locale.h>

#include "cli/grammar.h"
#include "commands.h"
#include "format/format.h"
#include "host/limits.h"
#include "host/signals.h"
#include "overwrite.h"

static const struct {
	command_fn *run;
	bool ends_on_signal; /* with a result; the others simply die of it */
	bool streams; /* it writes as it goes, even without `interval` */
} handlers[CMD_COUNT] = {
	[CMD_PROG_LIST] = { .run = cmd_prog_list },
	[CMD_PROG_PROFILE] = { .run = cmd_profile, .ends_on_signal = true },
	[CMD_PROG_TRACE] = { .run = cmd_trace, .ends_on_signal = true, .streams = true },
	[CMD_PROG_ANNOTATE] = { .run = cmd_prog_annotate, .ends_on_signal = true },
	[CMD_PROG_BENCH] = { .run = cmd_prog_bench, .ends_on_signal = true },
	[CMD_UPROBE_LIST] = { .run = cmd_uprobe_list },
	[CMD_UPROBE_PROFILE] = { .run = cmd_profile, .ends_on_signal = true },
	[CMD_UPROBE_TRACE] = { .run = cmd_trace, .ends_on_signal = true, .streams = true },
	[CMD_KERNEL_LIST] = { .run = cmd_kernel_list },
	[CMD_KERNEL_PROFILE] = { .run = cmd_profile, .ends_on_signal = true },
	[CMD_KERNEL_TRACE] = { .run = cmd_trace, .ends_on_signal = true, .streams = true },
	[CMD_DIFF] = { .run = cmd_diff },
	[CMD_TOP] = { .run = cmd_top, .ends_on_signal = true, .streams = true },
#ifdef HAVE_LIBEVENT
	[CMD_SERVE] = { .run = cmd_serve, .ends_on_signal = true },
#endif
	[CMD_FEATURE] = { .run = cmd_feature },
	[CMD_SELFTEST] = { .run = cmd_selftest },
	[CMD_METRIC_LIST] = { .run = cmd_metric_list },
	[CMD_COMPLETION] = { .run = cmd_completion },
	[CMD_VERSION] = { .run = cmd_version },
	[CMD_HELP] = { .run = cmd_help },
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

static int run(const struct args *args, struct output **output)
{
	AUTO_FREE char *name = command_name(&commands[args->command]);
	bool ends_on_signal = handlers[args->command].ends_on_signal;
	int status;

	if (!handlers[args->command].run)
		return log_err(-EUSAGE, "this build has no '%s'; rebuild after 'make deps'", name);
	if (!ends_on_signal)
		signals_unblock();
	status = overwrite_check(args) ?: output_open(args->output, ends_on_signal, output);
	status = status ?: format_check_output(args, *output);
	if (status)
		return status;
	(*output)->grows = handlers[args->command].streams || args->interval_ns;
	status = handlers[args->command].run(args, *output);
	return status < 0 ? status : output_finish(*output) ?: status;
}

/* On stdout even with -o, whose earlier file a failure leaves alone. */
static void print_json_error(const struct args *args, const struct output *output)
{
	AUTO_JSON struct json_object *object = jv_object();

	jv_set(object, "error", jv_text(log_last_error()));
	jv_print(output && !output->path ? output->file : stdout, object, args->pretty);
}

int main(int argc, char **argv)
{
	AUTO(args_clear) struct args args = {};
	AUTO(output_freep) struct output *output = NULL;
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
	status = status ?: run(&args, &output);
	if (status >= 0)
		return status;
	if (args.format == FORMAT_JSON)
		print_json_error(&args, output);
	return status == -EUSAGE ? STATUS_USAGE : STATUS_FAILED;
}
