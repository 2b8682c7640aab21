// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "host/caps.h"
#include "method/follow/ptrace_users.h"
#include "method/patch/inject/install.h"
#include "method/patch/inject/loader.h"
#include "method/patch/inject/restore.h"

/* Other threads may map something where we were about to. */
#define MAX_TRIES 4
/* Outside a loader, libc has given the first thread its id within so many system calls. */
#define CALLS_BEFORE_TID 8

/* A thread whose system calls are watched. */
struct watched_thread {
	pid_t tid;
	struct range loader; /* where the calls of a separate loader come from */
	bool needs_stub;
	bool has_thread_pointer;
	int calls_for_tid; /* how many more to wait for libc to know the thread's id */
	enum follow_step then;
};

static struct remote remote_for(const struct space *space, pid_t tid)
{
	return (struct remote){ .pid = space->pid,
				.tid = tid,
				.code = &space->code,
				.options = FOLLOWER_OPTIONS,
				.is_descendant = true };
}

static int install(struct space *space, struct module *module, struct remote *remote)
{
	AUTO(module_patch_clear) struct module_patch patch = { *module, .pages_fd = -1 };
	int err = module_patch_plan(space, &patch);

	module->variant = patch.module.variant;
	if (err || !patch.runs.count)
		return err;
	return install_map(space, &patch, remote)
		       ?: install_fill(space, &patch)
		       ?: install_commit(space, &patch, remote);
}

/* None of their code has run yet, so the other threads need not stop. */
static void patch_new_files(struct space *space, pid_t tid)
{
	AUTO(remote_end) struct remote remote = remote_for(space, tid);
	struct modules modules = {};

	modules_find_new(space, &modules);
	vec_for(module, &modules) {
		int err = -EAGAIN;

		for (int i = 0; i < MAX_TRIES && err == -EAGAIN; i++) {
			err = install(space, module, &remote);
			err = space_reread_mappings(space) ?: err;
		}
		install_report(space, module, err);
	}
	vec_free(&modules);
}

/* For a static program, which may have loaded a file in a way of its own. */
static void note_unpatched_files(struct patched_family *family, pid_t pid)
{
	AUTO(space_clear) struct space space = {};
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", pid);
	struct modules modules = {};

	if (!process_read_aux(pid, AT_BASE) && !space_open(&space, family, pid))
		modules_find_new(&space, &modules);
	vec_for(module, &modules) {
		const struct file_status *status = &family->status->files[module->file];

		if (!status->err && !status->was_patched_in_part &&
		    !link_leads_to(AT_FDCWD, program, module_file(&space, module)->binary))
			install_report(&space, module, -ENOEXEC);
	}
	vec_free(&modules);
}

static struct watched_thread *find_thread(struct command *command, pid_t tid)
{
	vec_for(thread, &command->threads) {
		if (thread->tid == tid)
			return thread;
	}
	return NULL;
}

static void forget_thread(struct command *command, pid_t tid)
{
	struct watched_thread *thread = find_thread(command, tid);

	if (thread)
		vec_erase(&command->threads, thread);
}

static struct watched_thread *watch_thread(struct command *command, pid_t tid)
{
	struct watched_thread *thread = find_thread(command, tid) ?: vec_push(&command->threads);

	thread->tid = tid;
	return thread;
}

static enum follow_step stop_watching(struct command *command, const struct watched_thread *thread)
{
	enum follow_step step = thread->then;

	if (step != FOLLOW_RUN)
		family_note_gap(command->family, GAP_UNFOLLOWED, thread->tid, 0);
	forget_thread(command, thread->tid);
	command->has_yielded = step == FOLLOW_END;
	return step;
}

static bool has_every_library(const struct space *space)
{
	for (size_t i = 0; i < space->family->injection->file_count; i++) {
		bool is_there = !space->family->injection->files[i].binary->is_library;

		module_for(module, space) is_there |= module->file == i;
		if (!is_there)
			return false;
	}
	return true;
}

/* Few static programs load anything, so there the files are only looked for at the end. */
static void watch_loader(const struct space *space, const struct loaded_loader *loader, pid_t tid)
{
	if (!remote_is_filtered(tid, true) && loader_watch(space, loader))
		return;
	if (!process_read_aux(tid, AT_BASE))
		ptrace(PTRACE_SETOPTIONS, tid, 0, FOLLOWER_OPTIONS | PTRACE_O_TRACEEXIT);
	else if (!has_every_library(space))
		family_note_gap(space->family, GAP_UNWATCHED, space->pid, 0);
}

bool program_loses_privilege(const char *path)
{
	struct stat file;

	return !caps_have(NEED_SYS_PTRACE) && !stat(path, &file) &&
	       ((file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
		(file.st_mode & S_ISGID && file.st_gid != getegid()) ||
		getxattr(path, "security.capability", NULL, 0) > 0);
}

/* The kernel has withheld the privilege, so the process runs the same exec again, untraced. */
static void exec_again(struct patched_family *family, pid_t pid, const char *program)
{
	AUTO(space_clear) struct space space = {};
	AUTO(remote_end) struct remote remote = {};
	char path[PATH_MAX] = "";
	__u64 stack;
	__u64 argc;

	family_note_gap(family, GAP_PRIVILEGED, pid, 0);
	if (space_open(&space, family, pid) || readlink(program, path, sizeof(path) - 1) <= 0)
		return;
	remote = remote_for(&space, pid);
	if (remote_begin(&remote))
		return;
	stack = STACK(&remote.regs);
	if (space_read(&space, stack, &argc, sizeof(argc)) &&
	    space_write(&space, stack - sizeof(path), path, sizeof(path)))
		remote_aim(&remote, &remote.regs, SYS_execve,
			   (__u64[6]){ stack - sizeof(path), stack + sizeof(argc),
				       stack + (argc + 2) * sizeof(argc) });
}

static bool leads_to_file(const struct patched_family *family, const char *link)
{
	for (size_t i = 0; i < family->injection->file_count; i++) {
		if (link_leads_to(AT_FDCWD, link, family->injection->files[i].binary) > 0)
			return true;
	}
	return false;
}

static void patch_program(struct patched_family *family, struct watched_thread *thread,
			  bool may_load)
{
	AUTO(space_clear) struct space space = {};
	int err = space_open(&space, family, thread->tid);
	struct loaded_loader loader;

	if (err) {
		install_report_failure(&space, err);
		return;
	}
	patch_new_files(&space, thread->tid);
	thread->calls_for_tid = space.shared ? CALLS_BEFORE_TID : 0;
	if (!space.code.mappings.count)
		return;
	loader = loader_find(&space);
	may_load &= thread->then == FOLLOW_RUN;
	if (loader.is_separate) {
		thread->loader = loader.code;
		thread->needs_stub = may_load && family->has_libraries;
	} else if (may_load) {
		watch_loader(&space, &loader, thread->tid);
	}
}

static enum follow_step after_exec(void *context, pid_t pid)
{
	static const enum follow_step steps[] = { [PTRACE_UNUSED] = FOLLOW_RUN,
						  [PTRACE_ON_ITSELF] = FOLLOW_DETACH,
						  [PTRACE_ON_ANY] = FOLLOW_END };
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", pid);
	struct command *command = context;
	struct patched_family *family = command->family;
	struct watched_thread *thread;
	bool may_load;

	forget_thread(command, pid);
	if (program_loses_privilege(program)) {
		exec_again(family, pid, program);
		return FOLLOW_DETACH;
	}
	thread = watch_thread(command, pid);
	thread->then = steps[process_uses_ptrace(pid)];
	/* A program without an interpreter may be a loader itself. */
	may_load = family->has_libraries || !process_read_aux(pid, AT_BASE);
	if (may_load || leads_to_file(family, program))
		patch_program(family, thread, may_load);
	return thread->loader.end || thread->calls_for_tid ? FOLLOW_CALLS
							   : stop_watching(command, thread);
}

static pid_t process_of(pid_t tid)
{
	return (pid_t)process_read_number(tid, "Tgid") ?: tid;
}

/* A loader closes a file once it has mapped all of it, and relocates only later. */
static bool closes_file(const struct patched_family *family, pid_t tid,
			const struct __ptrace_syscall_info *call)
{
	AUTO_FREE char *link = NULL;

	if (call->entry.nr != SYS_close)
		return false;
	link = xasprintf("/proc/%d/fd/%d", tid, (int)call->entry.args[0]);
	return leads_to_file(family, link);
}

static void on_new_files(struct space *space, struct watched_thread *thread)
{
	patch_new_files(space, thread->tid);
	if (space->shared && !space->directory.tid_offset)
		thread->calls_for_tid = CALLS_BEFORE_TID;
}

static enum follow_step before_call(void *context, pid_t tid,
				    const struct __ptrace_syscall_info *call)
{
	struct command *command = context;
	struct patched_family *family = command->family;
	struct watched_thread *thread = watch_thread(command, tid);
	bool is_loading = range_has(thread->loader, call->instruction_pointer);
	bool has_file = is_loading && closes_file(family, tid, call);
	bool may_have_tid = thread->calls_for_tid && thread->has_thread_pointer;
	bool needs_stub = !is_loading && thread->needs_stub;
	AUTO(space_clear) struct space space = {};

	thread->has_thread_pointer |= call->entry.nr == SYS_set_tid_address;
	thread->calls_for_tid -= !is_loading && thread->calls_for_tid;
	if ((has_file || may_have_tid || needs_stub) &&
	    !space_open(&space, family, process_of(tid))) {
		if (may_have_tid && space_find_tid_offset(&space, tid)) {
			space_save(&space);
			thread->calls_for_tid = 0;
		}
		if (needs_stub) {
			struct loaded_loader loader = loader_find(&space);

			watch_loader(&space, &loader, tid);
			thread->needs_stub = false;
		}
		if (has_file)
			on_new_files(&space, thread);
	}
	return is_loading || thread->calls_for_tid ? FOLLOW_CALLS : stop_watching(command, thread);
}

#ifdef __x86_64__
#define READ_THREAD_POINTER "\x64\x48\x8b\x0c\x25\0\0\0\0" /* mov %fs:0, %rcx */

static bool is_at_thread_pointer(const siginfo_t *info, const struct user_regs_struct *regs)
{
	return info->si_code > 0 && (__u64)info->si_addr == regs->fs_base;
}

static bool emulate_thread_pointer(const struct space *space, struct user_regs_struct *regs)
{
	if (!space_has(space, regs->rip, READ_THREAD_POINTER, sizeof(READ_THREAD_POINTER) - 1))
		return false;
	regs->rip += sizeof(READ_THREAD_POINTER) - 1;
	regs->rcx = regs->fs_base;
	return true;
}

/* Does what a faulting rdtsc or rdtscp would have done. */
static bool emulate_clock(const struct space *space, struct user_regs_struct *regs)
{
	unsigned int cpu;
	__u64 now = __builtin_ia32_rdtscp(&cpu);

	if (space_has(space, regs->rip, "\x0f\x31", 2)) {
		regs->rip += 2;
	} else if (space_has(space, regs->rip, "\x0f\x01\xf9", 3)) {
		regs->rip += 3;
		regs->rcx = cpu;
	} else {
		return false;
	}
	regs->rax = (__u32)now;
	regs->rdx = now >> 32;
	return true;
}
#else
#define READ_COUNTER 0xd53be040 /* mrs xN, cntvct_el0 */
#define REGISTER_MASK 31
/* The hook takes the thread pointer from its register. */
#define is_at_thread_pointer(info, regs) false
#define emulate_thread_pointer(space, regs) false

static bool emulate_clock(const struct space *space, struct user_regs_struct *regs)
{
	__u32 insn;

	if (!space_read(space, regs->pc, &insn, sizeof(insn)) || insn < READ_COUNTER ||
	    insn >= READ_COUNTER + REGISTER_MASK)
		return false;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(regs->regs[insn & REGISTER_MASK]));
	regs->pc += sizeof(insn);
	return true;
}
#endif

/*
 * After PR_SET_TSC or strict seccomp, the hook faults at its first look at the clock. In a thread
 * that has left libc's data, it does at every hit.
 */
static bool takes_hook_fault(struct space *space, pid_t tid, struct user_regs_struct *regs)
{
	module_for(module, space)
	{
		struct range hook = { module->area, module_layout(space, module).trampolines };

		if (range_has(hook, PC(regs)) && emulate_thread_pointer(space, regs))
			return tracee_regs(PTRACE_SETREGSET, tid, regs);
		if (!range_has(hook, PC(regs)) || !emulate_clock(space, regs))
			continue;
		space->directory.no_clock = true;
		space_save(space);
		return tracee_regs(PTRACE_SETREGSET, tid, regs);
	}
	return false;
}

static bool takes_signal(void *context, pid_t tid, int signal)
{
	AUTO(space_clear) struct space space = {};
	struct command *command = context;
	struct user_regs_struct regs;
	struct watched_thread *thread;
	struct loaded_loader loader;
	siginfo_t info;

	if ((signal != SIGSEGV && signal != LOADER_SIGNAL) ||
	    ptrace(PTRACE_GETSIGINFO, tid, 0, &info) || !tracee_regs(PTRACE_GETREGSET, tid, &regs))
		return false;
	/* Go sends the same signal all the time, but never to the sending thread. */
	if (signal == SIGSEGV ? info.si_code != SI_KERNEL && !is_at_thread_pointer(&info, &regs)
			      : info.si_code != SI_TKILL || CALL(&regs) != SYS_tgkill)
		return false;
	if (space_open(&space, command->family, process_of(tid)))
		return false;
	if (signal == SIGSEGV)
		return takes_hook_fault(&space, tid, &regs);
	loader = loader_find(&space);
	if (!range_has(loader.stub, PC(&regs)))
		return false;
	thread = watch_thread(command, tid);
	thread->has_thread_pointer = true;
	if (loader.is_separate)
		thread->loader = loader.code;
	on_new_files(&space, thread);
	return true;
}

static void list_root(void *context, struct pids *pids)
{
	*vec_push(pids) = ((struct command *)context)->family->root;
}

static void on_present(void *context, pid_t pid)
{
	struct patched_family *family = ((struct command *)context)->family;
	AUTO(space_clear) struct space space = {};
	bool has_patched = false;

	if (pids_have(&family->members, pid))
		return;
	*vec_push(&family->members) = pid;
	for (size_t i = 0; i < family->injection->file_count; i++)
		has_patched |= family->status->files[i].was_patched ||
			       family->status->files[i].was_patched_in_part;
	if (has_patched && !space_open(&space, family, pid))
		space_write_identity(&space);
}

static void on_gone(void *context, pid_t tid)
{
	struct command *command = context;
	struct pids *members = &command->family->members;

	forget_thread(command, tid);
	vec_for(member, members) {
		if (*member == tid)
			*member = members->items[--members->count];
	}
}

static void on_exiting(void *context, pid_t tid)
{
	struct patched_family *family = ((struct command *)context)->family;

	if (pids_have(&family->members, tid))
		note_unpatched_files(family, tid);
}

/* Under Yama, only a tracer that a process has already may reach it without privilege. */
static void on_ending(void *context)
{
	struct command *command = context;
	struct patched_family *family = command->family;
	AUTO(processes_clear) struct processes all = {};
	bool has_all_ended = !family->status->gaps[GAP_UNFOLLOWED].count;

	processes_list(&all);
	vec_for(process, &all) {
		pid_t pid = process->pid;
		bool is_member = pids_have(&family->members, pid);

		/* A new child may not have been reported yet. */
		if ((!is_member && !strchr("RDt", process->state)) || process_has_ended(process) ||
		    process_tracer(process_live_thread(pid)) != gettid())
			continue;
		has_all_ended = false;
		if (!is_member)
			*vec_push(&family->members) = pid;
		else if (!find_thread(command, pid))
			note_unpatched_files(family, pid);
		restore_process(family, pid);
	}
	command->has_all_ended = has_all_ended;
}

struct follower_hooks command_hooks(struct command *command)
{
	return (struct follower_hooks){ .list = list_root,
					.present = on_present,
					.gone = on_gone,
					.after_exec = after_exec,
					.before_call = before_call,
					.takes_signal = takes_signal,
					.exiting = on_exiting,
					.ending = on_ending,
					.context = command,
					.held_ns = &command->family->status->held_ns };
}
