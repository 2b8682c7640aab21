// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The probes around a kernel function, of which each function gets a copy. Such a function can
 * sleep and wake on another CPU, so its readings and its open calls belong to the thread. An
 * interrupt borrows the thread that it stops, and is over before that goes on.
 */
#include "kernel/tables.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

MAP(records, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 0);
MAP(open_calls, BPF_MAP_TYPE_HASH, 4, 0);
/* For `pid`: the processes of its family that were there at the start. */
MAP(members, BPF_MAP_TYPE_HASH, 4, 0);
/* For by_arg, in the order of `counts`. The kernel never runs a probe twice at once on one CPU. */
MAP(scratch_args, BPF_MAP_TYPE_ARRAY, sizeof(struct call_args), 0);

/* From calibration. */
__s64 baseline[METRIC_SLOTS];
struct kernel_costs costs[CORE_KINDS];

/* One run of a probe. */
struct hit {
	void *ctx;
	struct kernel_site *site;
	struct kernel_counts *counts;
	struct kernel_thread *thread;
};

static __always_inline __u32 counts_index(void)
{
	return PATCHED(PATCH_SITE) * settings.cpu_limit + bpf_get_smp_processor_id();
}

static __always_inline bool hit_begin(struct hit *hit, void *ctx)
{
	*hit = (struct hit){ ctx, element(&sites, PATCHED(PATCH_SITE)),
			     element(&counts, counts_index()), NULL };
	return hit->site && hit->counts;
}

/* The compiler must not move any of the probe's work out from between the two. */
static __always_inline void set_busy(struct kernel_thread *thread, bool busy)
{
	asm volatile("" ::: "memory");
	thread->busy = busy;
	asm volatile("" ::: "memory");
}

/* `thread` is the current one, or NULL. */
static __always_inline bool is_in_family(const struct kernel_thread *thread)
{
	if (thread && thread->birth != BORN_UNSEEN)
		return thread->birth == BORN_IN_FAMILY;
	return element(&members, current_pid());
}

/* bpfprof's own calls are those of calibration, and no others. `trace` would trace its output. */
static __always_inline bool is_wanted(const struct hit *hit)
{
	__u32 *open;

	if (!hit->site->active)
		return false;
	if (hit->thread->is_own != PATCHED(PATCH_IS_CALIBRATION) &&
	    (PATCHED(PATCH_IS_CALIBRATION) || !in_interrupt()))
		return false;
	if (settings.has_family && !PATCHED(PATCH_IS_CALIBRATION))
		return !in_interrupt() && is_in_family(hit->thread);
	if (!settings.within)
		return true;
	open = element(&open_calls, (__u32)bpf_get_current_pid_tgid());
	return (open && *open) || PATCHED(PATCH_IS_CALIBRATION);
}

/* Fills the `now` of each metric, and returns the time. */
static __always_inline __u64 thread_sample(struct kernel_thread *thread)
{
	__u32 switches = *(volatile __u32 *)&thread->switches;
	__u64 now_ns = levels.reads_clock ? bpf_ktime_get_ns() : 0;
	__u32 failed = 0;

	for_each_metric(metric)
		failed |= level_read(&thread->metrics[metric].now, &thread->metrics[metric].offset,
				     metric, now_ns);
	/* The probe can be preempted between reading a counter and reading its offset. */
	thread->valid =
		~failed * failure_bit((__u64)(switches ^ *(volatile __u32 *)&thread->switches) - 1);
	return now_ns;
}

static __always_inline void charge(struct kernel_thread *thread, const __u64 *cost)
{
	for_each_metric(metric)
		thread->metrics[metric].totals.hit_costs += cost[metric];
}

static __noinline void count_in_store(const struct hit *hit, struct run_keys *keys)
{
	struct run_facts facts = { .in_interrupt = in_interrupt() };
	struct call_args *args = element(&scratch_args, counts_index());
	__u64 callers[CALLER_ADDRESSES] = {};
	struct key_detail *detail;

	if (store_keeps(BY_ARG) && args) {
		args_read(hit->ctx, &hit->site->places, args);
		facts.arg = args_key(args);
	}
	if (store_keeps(BY_CALLER))
		facts.caller = bpf_get_stack(hit->ctx, callers, sizeof(callers), 0) > 0
				       ? hashed_key(callers, CALLER_ADDRESSES)
				       : SLICE_UNKNOWN;
	store_count(PATCHED(PATCH_SITE), &facts, keys);
	if (args)
		describe_text_key(keys, args);
	detail = DETAIL_RESERVE(keys, BY_CALLER, addresses);
	if (!detail)
		return;
	__builtin_memcpy(detail->addresses, callers, sizeof(callers));
	bpf_ringbuf_submit(detail, 0);
}

static __always_inline void call_open(const struct hit *hit, const struct run_keys *keys)
{
	struct kernel_thread *thread = hit->thread;
	__u64 tag = forget((__u64)hit->ctx, &hit->counts->scratch[0]);
	__u32 slot = forget(slot_find_or_claim(&call_tags, tag), &hit->counts->scratch[0]);
	struct call_record *record = settings.tracing ? element(&call_records, slot) : NULL;
	struct kernel_call *call = element(&calls, slot);
	__u64 start_ns;

	if (!call || (settings.tracing && !record)) {
		hit->counts->table_full++;
		return;
	}
	hit->counts->opened++;
	thread->open++;
	call->site = PATCHED(PATCH_SITE);
	call->epoch = hit->site->epoch;
	if (store_settings.dimensions)
		call->keys = *keys;
	if (record && arg_settings.count)
		args_read(hit->ctx, &hit->site->places, &record->args);
	start_ns = thread_sample(thread);
	call->valid = thread->valid;
	call->switches = thread->switches;
	call->check = thread->check;
	for_each_metric(metric)
		mark_set(&call->marks[metric], &thread->metrics[metric].now,
			 &thread->metrics[metric].totals);
	if (record) {
		record->run.start_ns = start_ns;
		record->run.gap_ns = take_gap(&hit->site->last_start_ns, start_ns);
	}
}

static __always_inline void enter(const struct hit *hit)
{
	struct kernel_thread *thread = hit->thread;
	struct run_keys keys = {};

	if (!thread->is_known) {
		thread->is_own = current_pid() == settings.own_pid;
		thread->check.place = ON_CPU(bpf_get_smp_processor_id());
		thread->is_known = true;
	}
	if (is_wanted(hit)) {
		__u32 runs = ++hit->counts->runs;

		if (store_settings.dimensions)
			count_in_store(hit, &keys);
		if (settings.measuring && (__u32)(runs * GOLDEN) < hit->site->threshold) {
			call_open(hit, &keys);
			return;
		}
		if (settings.tracing)
			take_gap(&hit->site->last_start_ns, bpf_ktime_get_ns());
	}
	charge(thread, costs[core_kind()].counted);
}

SEC("fentry")
int bpfprof__kenter(void *ctx)
{
	struct hit hit;

	if (!hit_begin(&hit, ctx))
		return 0;
	hit.thread = thread_find_or_add(bpf_get_current_task());
	if (!hit.thread) {
		hit.counts->threadless += hit.site->active;
	} else if (hit.thread->busy) {
		hit.counts->skipped += hit.site->active;
	} else {
		set_busy(hit.thread, true);
		enter(&hit);
		set_busy(hit.thread, false);
	}
	return 0;
}

/*
 * Whether the thread's offsets have followed it throughout the call. The scheduler calls some
 * functions after its tracepoint has said that the thread is off the CPU.
 */
static __always_inline bool was_followed(const struct kernel_thread *thread,
					 const struct kernel_call *call)
{
	if (!call->valid || !thread->valid || call->check.missed != thread->check.missed)
		return false;
	if (call->switches == thread->switches)
		return true;
	return call->check.place != OFF_CPU &&
	       thread->check.place == ON_CPU(bpf_get_smp_processor_id());
}

/* `record` may be NULL. */
static __noinline void settle_metric(const struct hit *hit, const struct kernel_call *call,
				     struct call_record *record, __u64 metric)
{
	struct kernel_thread *thread = hit->thread;
	bool is_lost = levels.follows_switches && !was_followed(thread, call);
	__u32 leader = levels.setups[metric].leader;
	struct outcome outcome = {
		.loss = forget(metric_loss(metric, is_lost ? LOSS_PREEMPTED : LOSS_NONE,
					   call->valid & thread->valid, &call->marks[leader].level,
					   &thread->metrics[leader].now),
			       &hit->counts->scratch[1]),
	};

	outcome_compute(&outcome, &call->marks[metric], &thread->metrics[metric].now,
			&thread->metrics[metric].totals,
			(struct correction){ .baseline = baseline[metric],
					     .excess = costs[core_kind()].excess[metric],
					     .knows_callees = ~0ULL });
	hit->counts->latest[metric] =
		outcome.loss == LOSS_NONE ? outcome.raw - outcome.nested : ~0ULL;
	outcome_store(&outcome, PATCHED(PATCH_SITE), &call->keys, metric);
	if (record)
		record_outcome(&record->run, metric, &outcome);
}

/* Calibration sends no records, and `above` only some, so what one costs is measured each time. */
static __always_inline void send(const struct hit *hit, struct call_record *record)
{
	struct kernel_thread *thread = hit->thread;
	bool has_caller = settings.corrects && thread->open;
	__u64 starts[METRIC_SLOTS] = {};
	__u32 valid = 0;

	if (has_caller) {
		thread_sample(thread);
		valid = thread->valid;
		for_each_metric(metric)
			starts[metric] = thread->metrics[metric].now.value;
	}
	call_send(hit->ctx, &records, record,
		  sends_stack_rest
			  ? USER_STACK_POINTER(bpf_task_pt_regs(bpf_get_current_task_btf()))
			  : 0);
	if (!has_caller)
		return;
	thread_sample(thread);
	for_each_metric(metric)
		thread->metrics[metric].totals.hit_costs +=
			(thread->metrics[metric].now.value - starts[metric]) *
			((valid & thread->valid) >> metric & 1);
}

static __noinline void count_ret_in_store(const struct hit *hit, struct run_keys *keys)
{
	struct run_facts facts = { .at_exit = true };

	facts.has_ret = place_read(hit->ctx, &hit->site->ret, (__u64 *)&facts.ret);
	if (facts.has_ret)
		store_count(PATCHED(PATCH_SITE), &facts, keys);
}

static __always_inline void call_close(const struct hit *hit, struct kernel_call *call, __u32 slot)
{
	struct call_record *record = settings.tracing ? element(&call_records, slot) : NULL;

	if (settings.tracing && !record)
		return;
	hit->counts->closed++;
	if (store_keeps(BY_RET))
		count_ret_in_store(hit, &call->keys);
	if (record) {
		record->run.target = PATCHED(PATCH_SITE);
		record->run.valid = place_read(hit->ctx, &hit->site->ret, (__u64 *)&record->run.ret)
					    ? 0
					    : RECORD_NO_RET;
	}
	for_each_metric(metric) {
		if (levels.setups[metric].source != SOURCE_NONE)
			settle_metric(hit, call, record, metric);
	}
	if (record && record_is_above(&record->run, settings.above, settings.above_value) &&
	    !PATCHED(PATCH_IS_CALIBRATION))
		send(hit, record);
	charge(hit->thread, costs[core_kind()].measured);
}

static __always_inline void leave(const struct hit *hit)
{
	struct kernel_thread *thread = hit->thread;
	struct kernel_call *call = NULL;
	__u32 slot = NO_SLOT;

	if (settings.measuring && thread->open) {
		thread_sample(thread);
		slot = slot_find(&call_tags, forget((__u64)hit->ctx, &hit->counts->scratch[1]));
		slot = forget(slot, &hit->counts->scratch[1]);
		call = element(&calls, slot);
	}
	if (!call) {
		if (store_keeps(BY_RET) && is_wanted(hit))
			count_ret_in_store(hit, &(struct run_keys){});
		return;
	}
	if (call->site == PATCHED(PATCH_SITE) && call->epoch == hit->site->epoch) {
		thread->open--;
		call_close(hit, call, slot);
	}
	slots_retag(&call_tags, slot, 0);
}

SEC("fexit")
int bpfprof__kleave(void *ctx)
{
	struct hit hit;

	if (!hit_begin(&hit, ctx))
		return 0;
	hit.thread = thread_find(bpf_get_current_task());
	if (!hit.thread || hit.thread->busy)
		return 0;
	set_busy(hit.thread, true);
	leave(&hit);
	set_busy(hit.thread, false);
	return 0;
}

/* Only differences of an offset matter, so it may stand still while no call is open. */
static __always_inline void thread_switch(struct kernel_thread *thread, __s64 direction)
{
	if (!thread)
		return;
	check_switch(&thread->check, direction);
	thread->switches++;
	if (!thread->open)
		return;
	for_each_metric(metric)
		level_switch(&thread->metrics[metric].offset, metric, direction);
}

SEC("raw_tp/sched_switch")
int bpfprof__kswitch(struct bpf_raw_tracepoint_args *ctx)
{
	/* This runs on the thread that leaves. */
	struct kernel_thread *previous = thread_find(ctx->args[1]);
	bool was_busy = previous && previous->busy;

	if (previous)
		set_busy(previous, true);
	thread_switch(previous, -1);
	thread_switch(thread_find(ctx->args[2]), 1);
	if (previous)
		set_busy(previous, was_busy);
	return 0;
}

SEC("raw_tp/sched_process_fork")
int bpfprof__kfork(struct bpf_raw_tracepoint_args *ctx)
{
	struct kernel_thread *child = thread_find_or_add(ctx->args[1]);

	if (child)
		child->birth =
			is_in_family(thread_find(ctx->args[0])) ? BORN_IN_FAMILY : BORN_OUTSIDE;
	return 0;
}

/* A thread runs kernel functions after its exit, but its address is not reused before this. */
SEC("raw_tp/sched_process_free")
int bpfprof__kfree(struct bpf_raw_tracepoint_args *ctx)
{
	thread_forget(ctx->args[0]);
	return 0;
}
