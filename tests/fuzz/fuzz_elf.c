// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Symbols, entries and exits of every function in a file. */
#include <stdint.h>
#include <sys/mman.h>

#include "target/func/func.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_plan(const struct target *target, size_t size)
{
	const struct func_plan *plan = func_plan(target);

	if (target->error)
		return;
	if (plan->entry >= size || (plan->count_only && plan->sites.count))
		abort();
	vec_for(site, &plan->sites) {
		if (site->offset >= size ||
		    (site > plan->sites.items && site->offset <= site[-1].offset))
			abort();
	}
}

static void resolve(char *path, const char *glob, size_t size)
{
	const struct func_selector selector = { .text = glob, .binary = path, .glob = glob };
	const struct func_query query = {
		.selectors = &selector, .count = 1, .pid_all = true, .exits = true
	};
	AUTO(targets_clear) struct targets targets = {};

	log_error("%s", "");
	/* A file gives targets, or is refused with a message. */
	if (func_resolve(&query, &targets) ? !*log_last_error() : !targets.count)
		abort();
	vec_for(target, &targets)
		check_plan(*target, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("fuzz", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	log_set_level(LOG_SILENT);
	resolve(path, "*", size);
	resolve(path, "mian", size);
	return 0;
}
