// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "selftest/subjects.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "known.skel.h"
#include "method/empty.h"
#include "target/func/func.h"
#include "target/func/own_code.h"
#include "target/prog/prog.h"

#define PROG_INSTRUCTIONS (4 + 10 * 2000)
/* Ten times as long, since a uprobe takes microseconds. */
#define FUNC_INSTRUCTIONS (1 + 100 * 2000)
/* Each function begins with a landing pad for indirect calls. */
#define PAD_BYTES 4

#if defined(__x86_64__)
#define PAD "endbr64\n"
#define BODY "mov $100, %ecx\n1: .rept 1998; add %rax, %rax; .endr\ndec %ecx\njnz 1b\n"
#elif defined(__aarch64__)
#define PAD "hint 34\n"
#define BODY "mov x1, 100\n1: .rept 1998; add x0, x0, x0; .endr\nsubs x1, x1, 1\nb.ne 1b\n"
#endif

#define LABEL(name) ".globl " #name "\n.hidden " #name "\n" #name ":\n"
#define FUNCTION(name) ".balign 64\n" LABEL(name) ".cfi_startproc\n" PAD
#define END ".cfi_endproc\n"

// clang-format off
__asm__(".pushsection .text\n"
	FUNCTION(known_probed) BODY "known_ret: ret\n" END
	FUNCTION(known_unprobed) BODY "ret\n" END
	FUNCTION(known_empty) "ret\n" END
	".section .rodata\n.balign 4\n" LABEL(known_ret_offset) ".long known_ret - known_probed\n"
	".popsection\n");
// clang-format on

void known_probed(void);
void known_unprobed(void);
void known_empty(void);
/* Not an address, since no instruction is moved whose address other code has. */
extern const __u32 known_ret_offset;

static void plan_free(void *detail)
{
	struct func_plan *plan = detail;

	binary_releasep(&plan->binary);
	vec_free(&plan->sites);
	free(plan);
}

static int add_function(struct targets *targets)
{
	size_t size = known_ret_offset;
	struct target *target = targets_add(targets, &func_kind, "known_probed");
	struct func_plan *plan = xcalloc(1, sizeof(*plan));
	int err = own_code_open(known_probed, size, &plan->binary, &target->offset);

	target->detail = plan;
	target->detail_free = plan_free;
	plan->entry = target->offset + PAD_BYTES;
	plan->entry_class = INSN_STEPPED;
	*vec_push(&plan->sites) =
		(struct site){ target->offset + size, SITE_RET, .insn_class = INSN_RET };
	return err;
}

static int add_program(struct subject *subject, struct targets *targets)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	struct bpf_prog_info info;

	for (size_t i = 0; i < ARRAY_SIZE(subject->objects); i++) {
		subject->objects[i] = known_bpf__open_and_load();
		if (!subject->objects[i])
			return log_err(-errno,
				       "cannot load a BPF program: %m; see 'bpfprof feature'");
	}
	return prog_read_info(bpf_program__fd(subject->objects[COPY_PROBED]->progs.bpfprof__known),
			      &info)
		       ?: prog_add_target(scan, info.id, targets);
}

int subject_open(struct subject *subject, struct targets *targets)
{
	subject->instructions = subject->code == CODE_USER ? FUNC_INSTRUCTIONS : PROG_INSTRUCTIONS;
	return subject->code == CODE_USER ? add_function(targets) : add_program(subject, targets);
}

/* The functions have no type information in front of them for the sanitizer to read. */
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
static void
call(enum copy copy, __u32 times)
{
	static void (*const functions[])(void) = { known_probed, known_unprobed, known_empty };

	while (times--)
		functions[copy]();
}

int subject_fork(struct subject *subject)
{
	__u32 times;
	int fds[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return log_err(-errno, "cannot make a socket: %m");
	pid = fork();
	close(fds[!!pid]);
	if (pid < 0) {
		close(fds[0]);
		return log_err(-errno, "cannot fork: %m");
	}
	if (pid) {
		subject->worker = pid;
		subject->worker_fd = fds[0];
		return 0;
	}
	while (read(fds[1], &times, sizeof(times)) > 0) {
		call(COPY_PROBED, times);
		send(fds[1], &times, sizeof(times), MSG_NOSIGNAL);
	}
	_exit(0);
}

static int call_in_worker(const struct subject *subject, __u32 times)
{
	if (send(subject->worker_fd, &times, sizeof(times), MSG_NOSIGNAL) < 0 ||
	    read(subject->worker_fd, &times, sizeof(times)) <= 0)
		return log_err(-ECHILD, "the process that runs the patched function has ended");
	return 0;
}

int subject_run(const struct subject *subject, enum copy copy, __u32 times)
{
	const struct known_bpf *object = subject->objects[copy != COPY_PROBED];
	int err = 0;

	if (subject->worker && copy == COPY_PROBED)
		return call_in_worker(subject, times);
	if (subject->code == CODE_USER)
		call(copy, times);
	else
		err = empty_run(bpf_program__fd(copy == COPY_EMPTY ? object->progs.bpfprof__blank
								   : object->progs.bpfprof__known),
				times, NULL);
	return err ? log_err(err, "cannot test-run a BPF program: %s", strerror(-err)) : 0;
}

void subject_clear(struct subject *subject)
{
	for (size_t i = 0; i < ARRAY_SIZE(subject->objects); i++)
		known_bpf__destroy(subject->objects[i]);
	if (!subject->worker)
		return;
	close(subject->worker_fd);
	waitpid(subject->worker, NULL, 0);
}

int subject_object_file(void)
{
	AUTO_CLOSE int fd = memfd_create("known.bpf.o", MFD_CLOEXEC);
	size_t size;
	const void *bytes = known_bpf__elf_bytes(&size);

	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
		return log_err(-errno, "cannot make a file in memory: %m");
	return take_fd(fd);
}
