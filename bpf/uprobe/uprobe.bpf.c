// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The programs that measure user functions. One of them serves every probed instruction. Their
 * names begin with PROG_OWN_PREFIX, so that another bpfprof does not take them for targets.
 */
#include <asm/ptrace.h>

#include "uprobe/budget.h"
#include "uprobe/emulate_ret.h"
#include "uprobe/family.h"
#include "uprobe/span.h"

#define CLONE_THREAD 0x10000
#define CLONE_UNTRACED 0x800000
/* arm64's x0 to x30. Number 31 reads as zero. */
#define ARM64_REGISTERS 31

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
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct point);
} points SEC(".maps");

/* By point: where its entry has the arguments and the return address. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct arg_places);
} places SEC(".maps");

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
	return result_as_number(RETURN_VALUE(regs));
}

static __always_inline bool branch_is_taken(const regs_t *regs, const struct branch_test *test)
{
#if defined(__TARGET_ARCH_x86)
	return test->taken >> x86_flags_index(regs->eflags) & 1;
#else
	__u64 value = 0;

	if (!test->mask)
		return test->taken >> arm64_flags_index(regs->pstate) & 1;
	/* The verifier allows no variable index into the registers, nor needs a branch here. */
	repeat(reg, ARM64_REGISTERS)
		value |= *(const volatile __u64 *)&regs->regs[reg] *
			 failure_bit((__u64)(test->reg ^ reg) - 1);
	return test->taken >> ((value & test->mask) != 0) & 1;
#endif
}

/*
 * While an untied link and links for each process take each other's place, one hit runs both. The
 * kernel runs the newer link first, so that one leaves word for the other.
 */
static __always_inline bool is_second_run(__u32 index, bool by_untied_link)
{
	struct thread *thread = thread_current();
	__u64 number = handover;
	__u64 word = number << 32 | (index + 1);
	bool by_older_link = by_untied_link != (number & HANDOVER_UNTIES);
	bool handled = thread && thread->handled_point == word;

	if (thread)
		thread->handled_point = by_older_link ? 0 : word;
	return handled && by_older_link;
}

/*
 * The point that was hit, unless the hit does not count. Some kernels choose by address space, and
 * would run a parent's probes as well as its own for a child of vfork().
 */
static __always_inline struct point *point_hit(regs_t *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 wanted_pid = cookie >> COOKIE_PID_SHIFT;
	bool by_family_link = has_family && wanted_pid == COOKIE_FAMILY;
	struct offspring *self = has_family ? offspring_current() : NULL;
	__u32 pid = current_pid();
	__u32 index = cookie % COOKIE_EMULATES_RET;
	struct point *point;

	if (pid && pid == held_pid)
		return NULL;
	if (by_family_link && !family_has(self, pid)) {
		count_outsider_hit();
		return NULL;
	}
	/* bpfprof's own links are those of calibration. */
	if (!counting && wanted_pid != own_pid)
		return NULL;
	if (!by_family_link && pid &&
	    (wanted_pid ? pid != wanted_pid : pid == own_pid || pid == keeper_pid))
		return NULL;
	point = bpf_map_lookup_elem(&points, &index);
	if (!point || (has_budget && point->owner != (__u8)(cookie >> COOKIE_GENERATION_SHIFT)))
		return NULL;
	if (handover && is_second_run(index, by_family_link || !wanted_pid))
		return NULL;
	count_load(self, point->file % FILE_BITS);
	return point;
}

/* Sets thread->frame, and returns the totals of the thread or goroutine that it belongs to. */
static __always_inline struct nest *find_frame(const regs_t *regs, struct thread *thread,
					       const struct point *point)
{
	bool is_assembly = has_go && point->flags & POINT_GO_ASSEMBLY;
	__u64 goroutine = has_go && point->flags & POINT_GO ? GOROUTINE(regs) : 0;
	__u64 sp = STACK_POINTER(regs);

	if (is_assembly)
		goroutine =
			assembly_goroutine(thread, GOROUTINE(regs), sp, point->flags & POINT_OPENS);
	if (goroutine)
		thread->frame = goroutine_frame(thread, goroutine, sp);
	/* A call that came from C or from the kernel may have found its goroutine since. */
	if (is_assembly && !(point->flags & POINT_OPENS) && chain_slot(thread, point->group, 0) < 0)
		goroutine = 0;
	if (has_go && tracing)
		thread->record.run.goroutine = goroutine;
	if (goroutine)
		return goroutine_nest(in_process(thread, goroutine), thread);
	thread->frame = in_process(thread, sp);
	return &thread->nest;
}

static __always_inline void add_hit_cost(struct nest *nest, const struct thread *thread)
{
	const __u64 *costs = hit_costs[core_kind()][thread->hit_kind % HIT_SLOTS];

	for_each_metric(metric)
		nest->metrics[metric].hit_costs += costs[metric];
}

/*
 * The kernel runs some of the other links before ours and the rest after it. Between the two ends
 * of a call that comes to one pass over all of them, so this is paid after each reading.
 */
static __always_inline void add_other_links_cost(struct nest *nest)
{
	for_each_metric(metric)
		nest->metrics[metric].hit_costs += other_links_cost[metric];
}

static __always_inline void count_entry(const struct point *point, const struct thread *thread)
{
	struct func_counts *counts = counts_of(point->target);

	if (!counts)
		return;
	count_run(counts, point->target, thread, &(struct run_keys){});
	if (point->flags & POINT_OPENS)
		atomic_add(&counts->table_full, 1);
}

/* At an entry: fills thread->record.args, and the keys. */
static __noinline void read_call(const regs_t *regs, struct thread *thread)
{
	const struct arg_places *own =
		element(&places, bpf_get_attach_cookie((void *)regs) % COOKIE_EMULATES_RET);

	if (!own)
		return;
	args_read(regs, own, &thread->record.args);
	if (store_keeps(BY_ARG))
		thread->arg_key = args_key(&thread->record.args);
	if (store_keeps(BY_CALLER))
		thread->caller_key = user_caller_key(regs, &own->caller, thread);
}

static __noinline __u64 read_span_id(const regs_t *regs)
{
	const struct arg_places *own =
		element(&places, bpf_get_attach_cookie((void *)regs) % COOKIE_EMULATES_RET);
	__u64 id;

	return own && place_read(regs, &own->id, &id) ? mix(id) | 1 : 0;
}

/* One run of a span can end here, and the next begin. */
static __always_inline struct nest *handle_span_hit(regs_t *regs, struct thread *thread,
						    const struct point *point, __u32 flags)
{
	struct nest *nest;

	if (flags & POINT_EXIT)
		thread_sample(thread);
	nest = span_frame(thread, has_go && point->flags & POINT_GO ? GOROUTINE(regs) : 0,
			  STACK_POINTER(regs));
	thread->span_id = read_span_id(regs);
	if (flags & POINT_EXIT)
		span_close(regs, thread, nest, point);
	add_hit_cost(nest, thread);
	if (!(flags & POINT_OPENS))
		return nest;
	/* Any sooner, the run that has just ended would have overwritten them. */
	if (reads_call() && flags & POINT_EXIT)
		read_call(regs, thread);
	thread->caller = point->reach;
	thread->ends_at_entry = thread->displaces = false;
	call_open(thread, nest, point);
	return nest;
}

static __always_inline struct nest *handle_hit(regs_t *regs, struct thread *thread,
					       const struct point *point, __u32 flags)
{
	/*
	 * Read before adding this hit's cost, so that it is not billed to the calls that end here.
	 */
	bool sampled = flags & POINT_EXIT && !(flags & POINT_OPENS);
	struct nest *nest;

	if (sampled)
		thread_sample(thread);
	nest = find_frame(regs, thread, point);
	thread->caller = flags & POINT_SHARED ? return_address(regs) : 0;
	thread->ends_at_entry = flags & POINT_EXIT;
	if (!(flags & POINT_EXIT))
		add_hit_cost(nest, thread);
	if (flags & POINT_OPENS)
		sampled = call_open(thread, nest, point);
	if (flags & POINT_AGAIN)
		chain_expect_again(thread, point->group);
	if (!(flags & POINT_EXIT))
		return nest;
	if (!sampled)
		thread_sample(thread);
	if (store_keeps(BY_RET) || tracing)
		thread->ret = flags & POINT_RETURNS ? return_value(regs) : 0;
	chain_close(regs, thread, nest, point);
	add_hit_cost(nest, thread);
	return nest;
}

SEC("uprobe")
int bpfprof__point(regs_t *regs)
{
	struct thread *thread;
	struct point *point;
	struct nest *nest;
	__u64 destination;
	__u32 flags;

	keep_own_stack(regs);
	point = point_hit(regs);
	if (!point)
		return 0;
	atomic_add(&point->hits, 1);
	flags = has_budget ? budget_hit(point) : point->flags;
	/* Where calls are only counted, just a loop needs to be followed. */
	thread = levels.count || reads_call() || flags != POINT_ENTRY ? thread_current() : NULL;
	if (reads_call() && thread && flags & POINT_ENTRY &&
	    !(is_span(point) && flags & POINT_EXIT))
		read_call(regs, thread);
	if (flags & POINT_ENTRY && !(thread && flags & POINT_OPENS))
		count_entry(point, thread);
	if (!thread)
		return 0;
	if (has_budget && !flags)
		count_burst_thread(thread);
	if (has_conditions && flags & POINT_CONDITIONAL && !branch_is_taken(regs, &point->test))
		flags &= ~POINT_EXIT;
	destination = ret_destination(regs, point);
	thread->hit_kind = destination ? HIT_EMULATED_RET : point->hit_kind;
	nest = is_span(point) ? handle_span_hit(regs, thread, point, flags)
			      : handle_hit(regs, thread, point, flags);
	if (has_family && point->flags & POINT_CROWDED)
		add_other_links_cost(nest);
	if (emulates_returns && destination) {
		__sync_fetch_and_add(&point->emulated_rets, 1);
		emulate_ret(regs, destination);
	}
	return 0;
}

/* The kernel's return probe. The entry probe has already added the cost of both hits. */
SEC("uretprobe")
int bpfprof__return(regs_t *regs)
{
	const struct point *entry = point_hit(regs);
	struct thread *thread = entry ? thread_current() : NULL;
	struct point exit = { .flags = POINT_EXIT | POINT_RETURNS | POINT_RETURNED };

	keep_own_stack(regs);
	if (!thread)
		return 0;
	thread_sample(thread);
	thread->frame = in_process(thread, STACK_POINTER(regs) - POPPED_BY_RETURN);
	if (store_keeps(BY_RET) || tracing)
		thread->ret = return_value(regs);
	exit.group = entry->target;
	exit.epoch = entry->epoch;
	link_close(regs, thread, &thread->nest, &exit, 0);
	if (has_family && entry->flags & POINT_CROWDED)
		add_other_links_cost(&thread->nest);
	return 0;
}

SEC("raw_tp/sched_switch")
int bpfprof__switch(struct bpf_raw_tracepoint_args *ctx)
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
int bpfprof__exit(void *ctx)
{
	__u64 task = bpf_get_current_task();

	forget_thread();
	if (has_family)
		bpf_map_delete_elem(&offspring, &task);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int bpfprof__exec(void *ctx)
{
	if (held_pid && held_pid == current_pid())
		held_pid = 0;
	if (has_family)
		family_note_exec();
	forget_thread();
	return 0;
}

SEC("raw_tp/task_newtask")
int bpfprof__fork(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 task = ctx->args[0];

	/* The kernel skips bpfprof__exit() while a preempted run of it holds that CPU's guard. */
	bpf_map_delete_elem(&threads, &task);
	if (!(has_family ? family_inherit(task) : reports_forks && is_member(current_pid())) ||
	    ctx->args[1] & CLONE_THREAD)
		return 0;
	/* LeakSanitizer's tracer runs none of the program's code. */
	if (ctx->args[1] & CLONE_UNTRACED)
		return 0;
	atomic_add(&forks, 1);
	if (reports_forks)
		wake_user_space();
	return 0;
}

/* bpfprof__fork() can be skipped in that way too. This runs with interrupts off, so it cannot. */
SEC("raw_tp/sched_wakeup_new")
int bpfprof__wakeup(struct bpf_raw_tracepoint_args *ctx)
{
	family_inherit(ctx->args[0]);
	return 0;
}
