// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/pause.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/thread.h"

#define OPTIONS PTRACE_O_TRACESYSGOOD
/* A handler's own frames take less. */
#define MAX_STACK_BYTES (256 << 10)
/* A thread has its own stack, an alternate one, and maybe a coroutine's. */
#define MAX_STACKS 3
#define FIRST_WAIT_US 500
#define LAST_WAIT_US 256000

/* In words from a signal frame's mark. */
#ifdef __x86_64__
#define FRAME_PC (-2)
#define FRAME_STACK (-3)

/* The selectors cs, gs, fs and ss. */
static bool is_frame_mark(__u64 word)
{
	return word == 0x002b000000000033;
}
#else
#define FRAME_PC (-3)
#define FRAME_STACK (-4)

/* The magic and size of struct fpsimd_context. */
static bool is_frame_mark(__u64 word)
{
	return word == 0x0000021046508001;
}
#endif

static bool has_thread(const struct pause *pause, pid_t tid)
{
	vec_for(thread, &pause->threads) {
		if (thread->tid == tid)
			return true;
	}
	return false;
}

static int interrupt(struct pause *pause, pid_t tid)
{
	int err = tracee_seize(tid, OPTIONS);
	bool is_ours = err >= 0 && !ptrace(PTRACE_INTERRUPT, tid, 0, 0);

	*vec_push(&pause->threads) =
		(struct paused_thread){ tid, is_ours ? THREAD_INTERRUPTED : THREAD_ENDED };
	return MIN(err, 0);
}

/* An exec waits until the tracer has collected the other threads. */
static void collect_ended(const struct pause *pause)
{
	siginfo_t info;

	vec_for(thread, &pause->threads) {
		if (thread->tid != pause->space->pid)
			waitid(P_PID, thread->tid, &info, WEXITED | WNOHANG | TRACEES);
	}
}

static void await_threads(struct pause *pause)
{
	vec_for(thread, &pause->threads) {
		int err;

		if (thread->state != THREAD_INTERRUPTED)
			continue;
		err = remote_await_trap(thread->tid);
		if (err)
			collect_ended(pause);
		else
			restart_after_interrupt(&pause->space->family->restarts, thread->tid);
		if (err != -EAGAIN)
			thread->state = err ? THREAD_ENDED : THREAD_STOPPED;
	}
}

/* A tracer that waits for a CPU makes the pause longer. Without privilege this does nothing. */
static void set_urgent(bool is_urgent)
{
	struct sched_param param = { .sched_priority = is_urgent };

	sched_setscheduler(0, is_urgent ? SCHED_FIFO : SCHED_OTHER, &param);
}

static void begin(struct pause *pause, struct space *space)
{
	set_urgent(true);
	*pause = (struct pause){ .space = space,
				 .start_ns = clock_now_ns(),
				 .remote = { .pid = space->pid,
					     .code = &space->code,
					     .options = OPTIONS,
					     .is_descendant = space->family->injection->child,
					     .err = -EAGAIN } };
}

static void choose_remote(struct pause *pause)
{
	vec_for(thread, &pause->threads) {
		if (thread->state == THREAD_STOPPED && pause->remote.err) {
			pause->remote.tid = thread->tid;
			pause->remote.is_trapped = true;
			pause->remote.err = 0;
		}
	}
}

/* A child of vfork() runs in its parent's memory, with the parent's other threads. */
static bool borrows_memory(pid_t pid)
{
	struct process process;

	return process_read(pid, &process) &&
	       !syscall(SYS_kcmp, pid, process.parent, KCMP_VM, 0, 0);
}

int pause_one_thread(struct pause *pause, struct space *space)
{
	struct pids threads = {};
	int err = borrows_memory(space->pid) ? -EAGAIN : 0;

	process_list_threads(space->pid, &threads);
	begin(pause, space);
	vec_for(tid, &threads) {
		struct process thread;

		if (err || pause->threads.count || !process_read(*tid, &thread) ||
		    strchr("DZX", thread.state))
			continue;
		err = interrupt(pause, *tid);
		await_threads(pause);
	}
	vec_free(&threads);
	choose_remote(pause);
	return err ?: pause->remote.err;
}

/* Returns the stack that the outermost frame on this one has interrupted, if it is another. */
static __u64 find_frames(struct pause *pause, pid_t tid, __u64 stack)
{
	const struct mapping *mapping = space_mapping_at(pause->space, stack);
	struct range range = { .start = stack & -sizeof(__u64) };
	AUTO_FREE __u64 *words = NULL;
	__u64 next = 0;

	if (!mapping && !space_reread_mappings(pause->space))
		mapping = space_mapping_at(pause->space, stack);
	if (!mapping)
		return 0;
	range.end = MIN(mapping->end, range.start + MAX_STACK_BYTES);
	words = xrealloc(NULL, range.end - range.start, 1);
	if (!space_read(pause->space, range.start, words, range.end - range.start))
		return 0;
	for (ssize_t i = -FRAME_STACK; range.start + i * sizeof(*words) < range.end; i++) {
		if (!is_frame_mark(words[i]))
			continue;
		*vec_push(&pause->points) =
			(struct resume_point){ .pc = words[i + FRAME_PC],
					       .tid = tid,
					       .saved_at = range.start +
							   (i + FRAME_PC) * sizeof(*words) };
		if (!range_has(range, words[i + FRAME_STACK]))
			next = words[i + FRAME_STACK];
	}
	return next;
}

static bool starts_child(long call)
{
#ifdef SYS_vfork
	if (call == SYS_vfork || call == SYS_fork)
		return true;
#endif
	return call == SYS_clone || call == SYS_clone3;
}

/* A thread that has not stopped will do so before it runs an instruction. */
static int find_points(struct pause *pause, const struct paused_thread *thread)
{
	struct user_regs_struct regs;
	struct blocked_call call;

	if (thread->state == THREAD_ENDED)
		return 0;
	if (thread->state == THREAD_STOPPED) {
		if (!tracee_regs(PTRACE_GETREGSET, thread->tid, &regs))
			return -EAGAIN;
		call = (struct blocked_call){ .pc = restart_pc(&regs), .stack = STACK(&regs) };
	} else if (thread_read_call(thread->tid, &call) || starts_child(call.number)) {
		return -EAGAIN;
	}
	*vec_push(&pause->points) =
		(struct resume_point){ call.pc, thread->tid,
				       .is_fixed = thread->state != THREAD_STOPPED };
	for (int i = 0; i < MAX_STACKS && call.stack; i++)
		call.stack = find_frames(pause, thread->tid, call.stack);
	return 0;
}

/* A thread that still runs can start others, so this goes on until a round finds none. */
int pause_all_threads(struct pause *pause, struct space *space)
{
	int err = borrows_memory(space->pid) ? -EAGAIN : 0;

	begin(pause, space);
	for (bool found = true; found && !err;) {
		size_t before = pause->threads.count;
		struct pids threads = {};

		process_list_threads(space->pid, &threads);
		vec_for(tid, &threads)
			err = err ?: has_thread(pause, *tid) ? 0 : interrupt(pause, *tid);
		vec_free(&threads);
		await_threads(pause);
		found = pause->threads.count > before;
	}
	vec_for(thread, &pause->threads)
		err = err ?: find_points(pause, thread);
	choose_remote(pause);
	return err ?: pause->points.count ? 0 : -ESRCH;
}

static void move_point(struct pause *pause, struct resume_point *point, __u64 pc)
{
	struct user_regs_struct regs;

	if (pc == point->pc)
		return;
	remote_end(&pause->remote);
	if (point->saved_at) {
		space_write(pause->space, point->saved_at, &pc, sizeof(pc));
	} else if (tracee_regs(PTRACE_GETREGSET, point->tid, &regs)) {
		PC(&regs) += pc - point->pc;
		tracee_regs(PTRACE_SETREGSET, point->tid, &regs);
	}
	point->pc = pc;
}

bool pause_move_points(struct pause *pause, const struct module *module,
		       __typeof__(patch_pc_in) *move, bool moves)
{
	AUTO(selection_clear)
	__attribute__((unused)) struct selection selection = module_select(pause->space, module);
	struct patch_layout layout = module_layout(pause->space, module);

	vec_for(point, &pause->points) {
		__u64 pc = move(module_file(pause->space, module)->plan, &layout, point->pc);

		if (pc != point->pc && point->is_fixed)
			return false;
		if (moves)
			move_point(pause, point, pc);
	}
	return true;
}

void pause_end(struct pause *pause)
{
	struct inject_status *status;

	if (!pause->space)
		return;
	status = pause->space->family->status;
	remote_end(&pause->remote);
	vec_for(thread, &pause->threads) {
		if (thread->state == THREAD_STOPPED && !pause->stays)
			ptrace(PTRACE_DETACH, thread->tid, 0, 0);
	}
	status->longest_pause_ns = MAX(status->longest_pause_ns, clock_now_ns() - pause->start_ns);
	set_urgent(false);
	vec_free(&pause->threads);
	vec_free(&pause->points);
	pause->space = NULL;
}

struct attempt {
	pause_attempt *run;
	struct patched_family *family;
	pid_t pid;
	bool is_last;
	int err;
};

static void *run_attempt(void *context)
{
	struct attempt *attempt = context;

	attempt->err = attempt->run(attempt->family, attempt->pid, attempt->is_last);
	return NULL;
}

int pause_try(pause_attempt *run, struct patched_family *family, pid_t pid)
{
	for (unsigned int wait_us = FIRST_WAIT_US;; wait_us *= 2) {
		struct attempt attempt = { run, family, pid, wait_us > LAST_WAIT_US, -EAGAIN };
		pthread_t thread;

		if (!thread_start(&thread, run_attempt, &attempt))
			pthread_join(thread, NULL);
		if (attempt.err != -EAGAIN || attempt.is_last)
			return attempt.err;
		usleep(wait_us);
	}
}
