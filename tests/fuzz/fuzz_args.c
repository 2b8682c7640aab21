// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The parser and the completion, on a command line whose words are separated by spaces. */
#include <stdint.h>

#include "cli/complete.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *line = xasprintf("bpfprof %.*s", (int)size, size ? (const char *)data : "");
	AUTO_FREE char **argv = xcalloc(size + 3, sizeof(*argv));
	AUTO(completion_clear) struct completion completion = {};
	AUTO(args_clear) struct args args = {};
	int argc = 0;
	int err;

	for (char *rest = line; rest;)
		argv[argc++] = strsep(&rest, " ");
	log_set_level(LOG_SILENT);
	log_error("%s", "");
	err = args_parse(argc, argv, &args);
	/* A line is understood, or refused with a message. */
	if (err ? err != -EUSAGE || !*log_last_error()
		: args.command >= CMD_COUNT || args.metrics.count > METRIC_MAX)
		abort();
	complete_line(argv + 1, argc - 2, argv[argc - 1], &completion);
	return 0;
}
