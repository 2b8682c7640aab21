/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Puts patches and the hook into COMMAND or a running process, and into all their descendants, and
 * takes them out again, also after bpfprof has been killed. Each patched file gets its own copy of
 * the hook beside its trampolines. The copies in one process have the same struct hook_process.
 */
#pragma once

#include "base/note.h"
#include "host/child.h"
#include "host/processes.h"
#include "target/patch/patch.h"

struct injected_file {
	struct binary *binary;
	struct patch_plan *plan;
	const struct patch_points *points;
};

/* It and all that it points to outlive the injector, and do not change. */
struct injection {
	const struct injected_file *files;
	size_t file_count;
	const __u8 *hook; /* position-independent code, which begins with a struct hook_process */
	size_t hook_size;
	__u32 stubs[HOOK_STUBS]; /* offsets in it */
	int shared_fd; /* a memfd */
	size_t shared_size;
	size_t state_size;
	bool reads_clock;
	struct child *child; /* still held; or NULL */
	pid_t pid; /* without a child */
};

struct injector;

/*
 * Why that running process, or else COMMAND, cannot be patched at all, with the remedy; or NULL. It
 * changes nothing and logs nothing, so that `auto` can take uprobes. The caller frees it.
 */
char *injector_refusal(pid_t pid, const struct child *child);
/* Why `auto` had better take uprobes for COMMAND, although it can be patched; or NULL. */
char *injector_risk(const struct child *child);
/* A running process is patched when this returns, and COMMAND will be. Failure is logged. */
int injector_start(const struct injection *injection, struct injector **out);
/* Why no call of the function with that point can have been seen, or NULL. The caller frees it. */
char *injector_point_failure(const struct injector *injector, size_t file, size_t point);
/* Adds notes on processes or mappings whose calls are missing from the counts. */
void injector_add_notes(const struct injector *injector, struct notes *notes);
/* How long COMMAND's descendants have waited for their patches. */
__u64 injector_held_ns(const struct injector *injector);
/* Called a few times a second. */
int injector_service(struct injector *injector);
/* Gives every process that still runs its own code back. The notes are complete only then. */
void injector_stop(struct injector *injector);
/* It stops first, if need be. */
void injector_free(struct injector *injector);
