// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/processes.h"

/* After so long without a stop, the thread's state is looked at. */
#define PATIENCE_NS NS_PER_MS
#define GET_RSEQ_CONFIGURATION 0x420f
#define RSEQ_SECTION_OFFSET 8
/* The two ends of a socket, and the descriptor itself. */
#define FDS_FOR_SENDING 3

/*
 * Returns the status of the next stop, which stays uncollected, or else the thread's state as a
 * negative letter. The end of a first thread is not reported while it has others.
 */
static int await_stop(pid_t tid)
{
	struct timespec patience = { .tv_nsec = PATIENCE_NS };
	__u64 due_ns = clock_now_ns() + PATIENCE_NS;
	struct process thread = { .state = 'R' };
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (;;) {
		siginfo_t info = {};

		if (waitid(P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | TRACEES))
			return -'Z';
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED
				       ? info.si_status
				       : -'Z';
		if (clock_now_ns() >= due_ns)
			return process_read(tid, &thread) && thread.state != 'X' ? -thread.state
										 : -'Z';
		sigtimedwait(&child, NULL, &patience);
	}
}

int remote_await_trap(pid_t tid)
{
	for (;;) {
		int status = await_stop(tid);
		siginfo_t info;

		if (status == -'Z')
			return -ESRCH;
		if (status == -'D' || status == -'I')
			return -EAGAIN;
		if (status < 0)
			continue;
		if (status >> 8 == PTRACE_EVENT_STOP)
			return 0;
		/* The kernel takes no request after another thread's exec until this is collected.
		 */
		if (status >> 8 == PTRACE_EVENT_EXEC)
			waitid(P_PID, tid, &info, WSTOPPED | WNOHANG | TRACEES);
		/* Any other stop has cancelled the interrupt. */
		ptrace(PTRACE_INTERRUPT, tid, 0, 0);
		ptrace(PTRACE_CONT, tid, 0, status >> 8 || status == SYSCALL_STOP ? 0L : status);
	}
}

/*
 * Only in this stop are all registers the thread's own, and only from it does the kernel restart
 * an interrupted call.
 */
static int trap(pid_t tid)
{
	int err;

	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	ptrace(PTRACE_CONT, tid, 0, 0);
	while ((err = remote_await_trap(tid)) == -EAGAIN)
		;
	return err;
}

bool remote_is_filtered(pid_t tid, bool is_descendant)
{
	long own = is_descendant ? process_read_number(getpid(), "Seccomp_filters") : 0;

	return own ? process_read_number(tid, "Seccomp_filters") != own
		   : process_read_number(tid, "Seccomp") != 0;
}

/* Every process has the same vDSO, which makes system calls of its own. */
static __u64 find_syscall(const struct process_code *code)
{
	const char *own = (const char *)getauxval(AT_SYSINFO_EHDR);

	vec_for(mapping, &code->mappings) {
		char found[SYSCALL_SIZE];
		const char *insn;
		__u64 address;

		if (!own || strcmp(mapping->path, "[vdso]") != 0)
			continue;
		insn = memmem(own, mapping->end - mapping->start, SYSCALL_INSN, SYSCALL_SIZE);
		address = mapping->start + (insn - own);
		if (insn && pread(code->mem_fd, found, sizeof(found), (off_t)address) > 0 &&
		    !memcmp(found, SYSCALL_INSN, SYSCALL_SIZE))
			return address;
	}
	return 0;
}

#ifdef __x86_64__
void remote_aim(const struct remote *remote, struct user_regs_struct *regs, long number,
		const __u64 args[static 6])
{
	for (int i = 0; i < 6; i++)
		*ARG(regs, i) = args[i];
	regs->rip = remote->syscall_at;
	regs->rax = number;
	regs->orig_rax = -1;
}

static void save_vectors(struct remote *remote)
{
	(void)remote;
}
#else
#define PSTATE_BRANCH_TYPE (3 << 10)
#define SVE_MAX_BYTES (16 << 10)
#define SVE_IN_USE 1

void remote_aim(const struct remote *remote, struct user_regs_struct *regs, long number,
		const __u64 args[static 6])
{
	for (int i = 0; i < 6; i++)
		*ARG(regs, i) = args[i];
	regs->pc = remote->syscall_at;
	regs->regs[8] = number;
	regs->pstate &= ~PSTATE_BRANCH_TYPE;
}

/* A system call clears the SVE registers. */
static void save_vectors(struct remote *remote)
{
	AUTO_FREE struct {
		__u32 size, max_size;
		__u16 length, max_length, flags;
	} *header = xcalloc(1, SVE_MAX_BYTES);
	struct iovec vector = { header, SVE_MAX_BYTES };

	if (ptrace(PTRACE_GETREGSET, remote->tid, NT_ARM_SVE, &vector) ||
	    !(header->flags & SVE_IN_USE))
		return;
	remote->vectors_size = vector.iov_len;
	remote->vectors = take_ptr(header);
}
#endif

/* Once the thread has run elsewhere, the kernel forgets the sequence that it has to abort. */
static void save_rseq(struct remote *remote)
{
	__u64 configuration[3] = {};

	ptrace(GET_RSEQ_CONFIGURATION, remote->tid, sizeof(configuration), configuration);
	remote->rseq_at = *configuration + RSEQ_SECTION_OFFSET;
	if (!*configuration || pread(remote->code->mem_fd, &remote->rseq_section,
				     sizeof(remote->rseq_section), (off_t)remote->rseq_at) <= 0)
		remote->rseq_section = 0;
}

static int enter(struct remote *remote)
{
	__u64 all = ~0ULL;
	pid_t tid = remote->tid;

	remote->syscall_at = find_syscall(remote->code);
	if (!remote->syscall_at)
		return -ENOSYS;
	if (!remote->is_trapped && trap(tid))
		return -ESRCH;
	remote->is_trapped = true;
	if (!tracee_regs(PTRACE_GETREGSET, tid, &remote->regs) ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(all), &remote->blocked_signals))
		return -ESRCH;
	if (remote_is_filtered(tid, remote->is_descendant) &&
	    ptrace(PTRACE_SETOPTIONS, tid, 0, remote->options | PTRACE_O_SUSPEND_SECCOMP))
		return -ECANCELED;
	save_vectors(remote);
	save_rseq(remote);
	ptrace(PTRACE_SETSIGMASK, tid, sizeof(all), &all);
	remote->is_entered = true;
	return 0;
}

int remote_begin(struct remote *remote)
{
	if (!remote->err && !remote->is_entered)
		remote->err = enter(remote);
	return remote->err;
}

/* A thread in a frozen cgroup sleeps before it has entered the call. */
static bool is_frozen(pid_t tid, int status)
{
	struct blocked_call call;

	return status == -'S' && !thread_read_call(tid, &call) && call.number < 0 &&
	       await_stop(tid) == -'S';
}

/* Runs the thread up to the entry or the exit of its call. */
static int step(pid_t tid)
{
	for (long signal = 0;;) {
		int status;

		ptrace(PTRACE_SYSCALL, tid, 0, signal);
		do
			status = await_stop(tid);
		while (status < 0 && status != -'Z' && !is_frozen(tid, status));
		if (status < 0)
			return status == -'S' ? -EAGAIN : -ESRCH;
		if (status == SYSCALL_STOP)
			return 0;
		signal = status == SIGSTOP ? SIGSTOP : 0;
		if (!signal && status >> 8 != PTRACE_EVENT_STOP)
			return status >> 8 ? -ESRCH : -EFAULT;
	}
}

long remote_call_with(struct remote *remote, long number, const __u64 args[static 6])
{
	struct user_regs_struct regs;

	if (remote_begin(remote))
		return remote->err;
	regs = remote->regs;
	remote_aim(remote, &regs, number, args);
	remote->is_trapped = false;
	remote->err = tracee_regs(PTRACE_SETREGSET, remote->tid, &regs)
			      ? step(remote->tid) ?: step(remote->tid)
			      : -ESRCH;
	if (!remote->err && !tracee_regs(PTRACE_GETREGSET, remote->tid, &regs))
		remote->err = -ESRCH;
	return remote->err ?: (long)RESULT(&regs);
}

void remote_end(struct remote *remote)
{
	struct iovec vector = { remote->vectors, remote->vectors_size };
	pid_t tid = remote->tid;
	siginfo_t info;

	if (remote->is_entered && (remote->is_trapped || !trap(tid))) {
		tracee_regs(PTRACE_SETREGSET, tid, &remote->regs);
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(__u64), &remote->blocked_signals);
		ptrace(PTRACE_SETOPTIONS, tid, 0, remote->options);
		if (remote->vectors)
			ptrace(PTRACE_SETREGSET, tid, NT_ARM_SVE, &vector);
		if (remote->rseq_section)
			ptrace(PTRACE_POKEDATA, tid, remote->rseq_at, remote->rseq_section);
		remote->is_trapped = true;
	}
	/* Job control has stopped it meanwhile, which its tracer learns from a new stop. */
	if (remote->is_trapped && !ptrace(PTRACE_GETSIGINFO, tid, 0, &info) &&
	    info.si_signo != SIGTRAP)
		ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	remote->is_entered = false;
	free(take_ptr(remote->vectors));
}

/* Below the stack pointer there may be another coroutine's stack. */
static long map_scratch(struct remote *remote)
{
	return remote_call(remote, SYS_mmap, 0, getpagesize(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

bool remote_may_read_clock(struct remote *remote)
{
	long at = map_scratch(remote);
	int mode = PR_TSC_ENABLE;

	if (at < 0)
		return true;
	if (!remote_call(remote, SYS_prctl, PR_GET_TSC, at) &&
	    pread(remote->code->mem_fd, &mode, sizeof(mode), at) <= 0)
		mode = 0;
	remote_call(remote, SYS_munmap, at, getpagesize());
	return mode == PR_TSC_ENABLE;
}

/* As it lies in the process. */
struct fd_message {
	int ends[2];
	struct msghdr header;
	struct iovec data;
	char control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8)));
	char path[64];
};

static void point_message(struct fd_message *message, struct fd_message *at)
{
	message->data = (struct iovec){ at->path, 1 };
	message->header = (struct msghdr){ .msg_iov = &at->data,
					   .msg_iovlen = 1,
					   .msg_control = at->control,
					   .msg_controllen = sizeof(at->control) };
}

static bool transfer(const struct remote *remote, struct fd_message *message, __u64 at, bool writes)
{
	int fd = remote->code->mem_fd;

	return (writes ? pwrite(fd, message, sizeof(*message), (off_t)at)
		       : pread(fd, message, sizeof(*message), (off_t)at)) == sizeof(*message);
}

static long pass_by_socket(struct remote *remote, int fd, const int *ends, __u64 at)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, remote->pid, 0);
	AUTO_CLOSE int socket = (int)syscall(SYS_pidfd_getfd, pidfd, ends[0], 0);
	struct fd_message message = {};
	struct cmsghdr *rights = (void *)message.control;
	long err;

	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	point_message(&message, &message);
	if (socket < 0 || sendmsg(socket, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return -errno;
	point_message(&message, (void *)at);
	if (!transfer(remote, &message, at, true))
		return -EFAULT;
	err = remote_call(remote, SYS_recvmsg, ends[1], at + offsetof(struct fd_message, header),
			  MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
	if (err < 0 || !transfer(remote, &message, at, false))
		return err < 0 ? err : -EFAULT;
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	return message.header.msg_flags & MSG_CTRUNC ? -EMFILE : fd;
}

/* Only where the process has our own /proc does that path lead to the same file. */
static long pass_by_path(struct remote *remote, int fd, __u64 at, long otherwise)
{
	struct fd_message message = {};
	AUTO_FREE char *theirs = NULL;

	snprintf(message.path, sizeof(message.path), "/proc/%d/fd/%d", getpid(), fd);
	theirs = xasprintf("/proc/%d/root%s", remote->tid, message.path);
	if (file_stamp(theirs) != file_stamp(message.path) || !transfer(remote, &message, at, true))
		return otherwise;
	return remote_call(remote, SYS_openat, AT_FDCWD, at + offsetof(struct fd_message, path),
			   (fcntl(fd, F_GETFL) & O_ACCMODE) | O_CLOEXEC);
}

/* A socket reaches a process with any user, root and namespaces. Docker forbids pidfd_getfd(). */
static long send_fd(struct remote *remote, int fd)
{
	long at = map_scratch(remote);
	struct fd_message message;
	long result;

	if (at < 0)
		return at;
	result = remote_call(remote, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, at);
	if (!result && !transfer(remote, &message, at, false))
		return -ESRCH;
	if (!result) {
		result = pass_by_socket(remote, fd, message.ends, at);
		remote_call(remote, SYS_close, message.ends[0]);
		remote_call(remote, SYS_close, message.ends[1]);
	}
	if (result < 0)
		result = pass_by_path(remote, fd, at, result);
	remote_call(remote, SYS_munmap, at, getpagesize());
	return result;
}

/* A process that has used up its descriptors gets a few more for that moment. */
long remote_send_fd(struct remote *remote, int fd)
{
	long result = send_fd(remote, fd);
	struct rlimit limit, raised;

	if (result != -EMFILE || prlimit(remote->pid, RLIMIT_NOFILE, NULL, &limit))
		return result;
	raised.rlim_cur = limit.rlim_cur + FDS_FOR_SENDING;
	raised.rlim_max = MAX(limit.rlim_max, raised.rlim_cur);
	if (prlimit(remote->pid, RLIMIT_NOFILE, &raised, NULL))
		return result;
	result = send_fd(remote, fd);
	prlimit(remote->pid, RLIMIT_NOFILE, &limit, NULL);
	return result;
}

long remote_map_fd(struct remote *remote, int fd, __u64 address, size_t size, int protection,
		   int flags)
{
	long sent = remote_send_fd(remote, fd);
	long result;

	if (sent < 0)
		return sent;
	result = remote_call(remote, SYS_mmap, address, size, protection, flags, sent);
	remote_call(remote, SYS_close, sent);
	return result;
}
