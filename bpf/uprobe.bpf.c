// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The hooks that measure user functions. One program serves every probed instruction. */
#include <asm/ptrace.h>

#include "uprobe_pairing.h"

#define CLONE_THREAD 0x10000
/* Where the Go runtime keeps the top of a goroutine's stack: g.stack.hi. */
#define GO_STACK_TOP 8

#if defined(__TARGET_ARCH_x86)
typedef struct pt_regs regs_t;
#define STACK_POINTER(regs) ((regs)->rsp)
#define RETURN_VALUE(regs) ((regs)->rax)
#define GOROUTINE(regs) ((regs)->r14)
#define POPPED_BY_RETURN 8
#else
typedef struct user_pt_regs regs_t;
#define STACK_POINTER(regs) ((regs)->sp)
#define RETURN_VALUE(regs) ((regs)->regs[0])
#define GOROUTINE(regs) ((regs)->regs[28])
#define POPPED_BY_RETURN 0
#endif

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct point);
} points SEC(".maps");

/* The processes whose forks ring the bell. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, FAMILY_LIMIT);
	__type(key, __u32);
	__type(value, __u8);
} family SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} bell SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} no_programs SEC(".maps");

/* Not a constant, so that the verifier cannot drop what it guards. */
bool never;

/*
 * Since Linux 6.13 the JIT moves a large frame of a kprobe-type program to memory that belongs to
 * the CPU. A uprobe's program can be preempted, and the next thread to run it there overwrites the
 * frame, pointers included, which can crash the kernel. A program that has a tail call stays on its
 * thread's stack. Every uprobe program must call this.
 */
static __always_inline void keep_own_stack(void *ctx)
{
	if (never)
		bpf_tail_call(ctx, &no_programs, 0);
}

/* The low half is enough to tell callers apart, and has no pointer authentication code in it. */
static __always_inline __u32 return_address(const regs_t *regs)
{
#if defined(__TARGET_ARCH_x86)
	__u32 address;

	bpf_probe_read_user(&address, sizeof(address), (void *)regs->rsp);
	return address;
#else
	return regs->regs[30];
#endif
}

/* An int of -1 and a long of -1 should read the same, and the type is not known. */
static __always_inline __s64 return_value(const regs_t *regs)
{
	__u64 value = RETURN_VALUE(regs);

	return value >> 32 ? (__s64)value : (__s32)value;
}

static __always_inline __u64 in_process(const struct thread *thread, __u64 address)
{
	return mix(mix(address) + thread->process);
}

/*
 * The point that was hit, unless the hit does not count. Some kernels choose by address space, and
 * would run a parent's probes as well as its own for a child of vfork().
 */
static __always_inline const struct point *point_hit(regs_t *regs, const struct thread *thread)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 wanted_pid = cookie >> COOKIE_PID_SHIFT;
	__u32 pid = thread ? thread->pid : current_pid();
	__u32 index = cookie;

	if (pid && (pid == held_pid || (wanted_pid ? pid != wanted_pid : pid == own_pid)))
		return NULL;
	return bpf_map_lookup_elem(&points, &index);
}

/* Sets thread->frame. Go moves stacks, so there a frame is its depth in its goroutine. */
static __always_inline struct nest *find_frame(const regs_t *regs, struct thread *thread,
					       const struct point *point)
{
	__u64 goroutine;
	__u64 top;

	if (has_go && tracing)
		thread->record.goroutine = point->flags & POINT_GO ? GOROUTINE(regs) : 0;
	if (!has_go || !(point->flags & POINT_GO)) {
		thread->frame = in_process(thread, STACK_POINTER(regs));
		return &thread->nest;
	}
	goroutine = in_process(thread, GOROUTINE(regs));
	bpf_probe_read_user(&top, sizeof(top), (void *)(GOROUTINE(regs) + GO_STACK_TOP));
	thread->frame = mix(goroutine + top - STACK_POINTER(regs));
	return goroutine_nest(goroutine, thread);
}

static __always_inline void pay_toll(struct nest *nest, const struct point *point)
{
	for_each_metric(metric)
		nest->metrics[metric].tolls += tolls[point->toll % TOLL_KINDS][metric];
}

static __always_inline void count_entry(const struct point *point)
{
	struct tab *tab = tab_of(point->target);

	if (!tab)
		return;
	count_run(tab, point->target);
	if (point->flags & POINT_OPENS)
		add(&tab->table_full, 1);
}

SEC("uprobe")
int on_point(regs_t *regs)
{
	const struct point *point;
	struct thread *thread;
	struct nest *nest;
	bool sampled;
	__u32 flags;

	keep_own_stack(regs);
	if (!counting)
		return 0;
	thread = metric_count ? thread_current() : NULL;
	point = point_hit(regs, thread);
	if (!point)
		return 0;
	flags = point->flags;
	/* Where calls are only counted, just a loop needs to be followed. */
	if (!metric_count && flags != POINT_ENTRY)
		thread = thread_current();
	if (flags & POINT_ENTRY && !(thread && flags & POINT_OPENS))
		count_entry(point);
	if (!thread)
		return 0;

	/* An exit samples first and pays last, so that its toll falls outside the calls it ends. */
	sampled = flags & POINT_EXIT && !(flags & POINT_OPENS);
	if (sampled)
		thread_sample(thread);
	nest = find_frame(regs, thread, point);
	thread->caller = flags & POINT_SHARED ? return_address(regs) : 0;
	if (!(flags & POINT_EXIT))
		pay_toll(nest, point);
	if (flags & POINT_OPENS)
		sampled = call_open(thread, nest, point);
	if (flags & POINT_AGAIN)
		chain_expect_again(thread, point->group);
	if (!(flags & POINT_EXIT))
		return 0;
	if (!sampled)
		thread_sample(thread);
	if (by_ret || tracing)
		thread->ret = flags & POINT_RETURNS ? return_value(regs) : 0;
	chain_close(regs, thread, nest, point);
	pay_toll(nest, point);
	return 0;
}

/* The kernel's return probe. The entry has paid the toll for both. */
SEC("uretprobe")
int on_return(regs_t *regs)
{
	struct thread *thread = counting ? thread_current() : NULL;
	const struct point *entry = thread ? point_hit(regs, thread) : NULL;
	struct point exit = { .flags = POINT_EXIT | POINT_RETURNS };

	keep_own_stack(regs);
	if (!entry)
		return 0;
	thread_sample(thread);
	thread->frame = in_process(thread, STACK_POINTER(regs) - POPPED_BY_RETURN);
	if (by_ret || tracing)
		thread->ret = return_value(regs);
	exit.group = entry->target;
	link_close(regs, thread, &thread->nest, &exit, 0);
	return 0;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *ctx)
{
	thread_switch(ctx->args[1], -1);
	thread_switch(ctx->args[2], 1);
	return 0;
}

static __always_inline void forget_thread(void)
{
	__u64 task = bpf_get_current_task();
	__u32 tid = bpf_get_current_pid_tgid();

	if (bpf_map_delete_elem(&threads, &task) == 0 && within)
		bpf_map_delete_elem(&inside, &tid);
}

SEC("raw_tp/sched_process_exit")
int on_thread_exit(void *ctx)
{
	forget_thread();
	return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void *ctx)
{
	if (held_pid && held_pid == current_pid())
		held_pid = 0;
	forget_thread();
	return 0;
}

SEC("raw_tp/task_newtask")
int on_new_task(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 task = ctx->args[0];
	__u32 parent;

	/* The kernel skips on_thread_exit() while a preempted run of it holds that CPU's guard. */
	bpf_map_delete_elem(&threads, &task);
	if (!ringing || ctx->args[1] & CLONE_THREAD)
		return 0;
	parent = current_pid();
	if (!parent || bpf_map_lookup_elem(&family, &parent))
		bpf_ringbuf_output(&bell, &parent, sizeof(parent), 0);
	return 0;
}
