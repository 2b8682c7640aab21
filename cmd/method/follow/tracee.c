// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/follow/tracee.h"

#include <elf.h>
#include <errno.h>
#include <sys/uio.h>

#include "base/file.h"
#include "host/processes.h"

int tracee_seize(pid_t tid, long options)
{
	struct process thread;
	int err = ptrace(PTRACE_SEIZE, tid, 0, options) ? -errno : 1;

	if (err < 0 && (process_tracer(tid) == gettid() || !process_read(tid, &thread) ||
			strchr("ZX", thread.state)))
		return 0;
	return err;
}

bool tracee_regs(int request, pid_t tid, struct user_regs_struct *regs)
{
	struct iovec vector = { regs, sizeof(*regs) };

	return !ptrace(request, tid, NT_PRSTATUS, &vector) && vector.iov_len == sizeof(*regs);
}

/* "NUMBER ARGUMENT... STACK PC", "-1 STACK PC" or "running". */
int thread_read_call(pid_t tid, struct blocked_call *call)
{
	char line[256];
	int err = file_read_line(line, sizeof(line), "/proc/%d/syscall", tid);
	char *next;

	if (err || !strcmp(line, "running"))
		return err ?: -EAGAIN;
	*call = (struct blocked_call){ .number = strtol(line, &next, 10) };
	for (size_t i = 0; call->number >= 0 && i < ARRAY_SIZE(call->args); i++)
		call->args[i] = strtoull(next, &next, 16);
	call->stack = strtoull(next, &next, 16);
	call->pc = strtoull(next, &next, 16);
	return 0;
}
