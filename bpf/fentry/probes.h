/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The probes around a BPF function. Whatever runs between the last reading at entry and the first
 * at exit is counted as the target's until calibration takes it off, so that path has no branch
 * that depends on the run.
 */
#pragma once

#include "fentry/frames.h"
#include "fentry/states.h"

/* One run, at its exit. */
struct run {
	struct fentry_state *state;
	struct fentry_frame *frame;
	struct fentry_nest *nest;
	struct fentry_cell *cell;
	__u64 ret;
	__u64 switched; /* a bool would take instructions to widen */
	enum loss group_loss; /* of the group whose counters are at hand; or LOSS_NONE */
};

struct end {
	__u64 reading;
	__u64 enabled;
	__u64 running;
};

static __always_inline bool has_bit(__u32 bits, __u32 i)
{
	return bits & 1U << i;
}

/* The verifier must know it, and forgets a value that the compiler has spilled as 32 bits. */
static __always_inline __u64 value_count(settings_t set)
{
	__u64 count = SETTING(value_count);

	if (!set)
		core_opaque(count);
	return count;
}

static __always_inline __u64 read_plain(settings_t set, __u32 i, __u32 cpu)
{
	if (i >= SETTING(counter_count))
		return bpf_ktime_get_ns();
	return core_read(&events, i * PATCHED(PATCH_CPU_LIMIT) + cpu);
}

/*
 * `reading` is followed by `enabled` and `running`, as in struct bpf_perf_event_value. The helper
 * writes there directly: kept in registers, the two could be spilled while they are unset, which
 * the verifier refuses.
 */
static __always_inline void read_value(settings_t set, __u32 i, __u32 cpu, __u64 *reading)
{
	long err;

	if (!has_bit(SETTING(timed), i)) {
		*reading = read_plain(set, i, cpu);
		return;
	}
	err = bpf_perf_event_read_value(&events, i * PATCHED(PATCH_CPU_LIMIT) + cpu,
					(void *)reading, sizeof(struct bpf_perf_event_value));
	*reading |= err;
}

static __always_inline bool counts_now(settings_t set, const struct fentry_state *state)
{
	__u32 *calls;

	if (!SETTING(within))
		return state->active;
	calls = element(&open_calls, (__u32)bpf_get_current_pid_tgid());
	return state->active && ((calls && *calls) || state->calibrating);
}

static __always_inline __u64 note_start(__u64 *gap_ns)
{
	struct fentry_site *site = element(&sites, PATCHED(PATCH_SITE));
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 last_ns = site ? site->last_start_ns : 0;

	/* Another CPU may have begun a run since the clock was read. */
	if (site && last_ns < now_ns)
		site->last_start_ns = now_ns;
	*gap_ns = last_ns && last_ns < now_ns ? now_ns - last_ns : 0;
	return now_ns;
}

/* Whether the target's caller has disabled migration. The kernel adds one level for this probe. */
static __always_inline enum fentry_context current_context(void)
{
	const char *task = (const char *)bpf_get_current_task_btf();

	return *(const __u16 *)(task + PATCHED(PATCH_MIGRATION_OFFSET)) > 1 ? CONTEXT_BOUND
									    : CONTEXT_MIGRATABLE;
}

/*
 * Picks the calibration that fits the context of the program's first run. Looking at every run
 * would cost the target more than it corrects. The entry function picks for its subprograms too,
 * since their probes run inside its measurement and must not vary in length.
 *
 * Inlined, this would make every run save more registers. Its caller stays the same in the copies
 * that skip the work, as it must: calibration runs such a copy.
 */
static __noinline void choose_costs(const struct fentry_state *first)
{
	__u64 funcs = PATCHED(PATCH_FUNCS);
	struct fentry_site *site;

	/* The second test hides the rest from the verifier in the copy that is not patched. */
	if (!funcs || funcs >= FENTRY_PATCH_MARK || first->spilled != FENTRY_FIRST_RUN)
		return;
	site = element(&sites, PATCHED(PATCH_SITE));
	if (!site)
		return;
	if (!site->has_context) {
		site->context = current_context();
		*(volatile __u32 *)&site->has_context = 1;
	}
	if (*(volatile __u32 *)&site->context == CONTEXT_BOUND)
		return;
#pragma nounroll
	for (__u64 func = 0; func < funcs; func++) {
		__u32 cpu = bpf_get_smp_processor_id();
		struct fentry_state *state = settings.sparse
						     ? sparse_state(func, cpu)
						     : element(&states, state_key(func, cpu));

		if (!state)
			return;
		state->cost = state->migratable;
	}
}

/* Only the general pair has the store. */
static __always_inline struct run_keys *keys_of(const struct fentry_frame *frame)
{
	return (struct run_keys *)((char *)frame + settings.frame_size) - 1;
}

/* NULL if it cannot be read. */
static __always_inline const char *follow(const char *structure, __u32 offset)
{
	const char *pointer;

	bpf_probe_read_kernel(&pointer, sizeof(pointer), structure + offset);
	return pointer;
}

static __always_inline __u32 read_ifindex(void *ctx)
{
	__u64 way = PATCHED(PATCH_DEVICE);
	const char *device;
	__u32 ifindex;

	if (!store_keeps(BY_DEV) || (way != DEVICE_OF_XDP && way != DEVICE_OF_SKB))
		return 0;
	/* Through the helper, the argument is a plain number whatever its type in BTF. */
	bpf_probe_read_kernel(&device, sizeof(device), ctx);
	if (way == DEVICE_OF_XDP)
		device = follow(follow(device, store_settings.device.queue_in_xdp),
				store_settings.device.device_in_queue);
	else
		device = follow(device, store_settings.device.device_in_skb);
	bpf_probe_read_kernel(&ifindex, sizeof(ifindex),
			      device + store_settings.device.index_in_device);
	return ifindex;
}

static __always_inline struct fentry_arg *site_arg(__u32 cpu)
{
	return element(&site_args, PATCHED(PATCH_SITE) * PATCHED(PATCH_CPU_LIMIT) + cpu);
}

/* The target's one argument is its own context, which is an array of its hook's arguments. */
static __noinline __s64 read_arg_key(void *ctx, __u32 cpu)
{
	struct fentry_arg *arg = site_arg(cpu);

	if (!arg)
		return SLICE_UNKNOWN;
	args_read((const void *)register_at(ctx, 0), &arg->places, &arg->read);
	return args_key(&arg->read);
}

static __noinline void describe_arg_key(const struct run_keys *keys, __u32 cpu)
{
	const struct fentry_arg *arg = site_arg(cpu);

	if (arg)
		describe_text_key(keys, &arg->read);
}

/* Adds what the probe has cost since the reading `since` to the runs that are open around it. */
static __always_inline void charge_since(settings_t set, struct fentry_nest *nest, __u32 i,
					 __u32 cpu, __u64 since)
{
	__u64 now = read_plain(set, i, cpu);

	if (!core_failed(now) && !core_failed(since))
		nest->probes[i] += now - since;
}

/*
 * Counts a run in the store. A hash map takes longer for some keys than for others, so inside a
 * measured caller this measures itself.
 */
static __noinline void count_in_store(void *ctx, struct run_keys *keys, __u32 cpu)
{
	settings_t set = NULL;
	struct fentry_nest *nest = SETTING(self_timed) ? element(&nests, cpu) : NULL;
	__u64 starts[METRIC_SLOTS] = {};

	*keys = (struct run_keys){};
	if (nest && !nest->depth)
		nest = NULL;
	FOR_VALUES(i, nest ? SETTING(value_count) : 0)
	{
		starts[i] = read_plain(set, i, cpu);
	}
	store_count(PATCHED(PATCH_SITE),
		    &(struct run_facts){ .ifindex = read_ifindex(ctx),
					 .in_interrupt = in_interrupt(),
					 .arg = store_keeps(BY_ARG) ? read_arg_key(ctx, cpu) : 0 },
		    keys);
	if (keys_are_texts())
		describe_arg_key(keys, cpu);
	FOR_VALUES(i, nest ? SETTING(value_count) : 0)
	{
		charge_since(set, nest, i, cpu, starts[i]);
	}
}

/*
 * The lookup of a sparse state varies in length, so an exit reads the counters before it. This
 * tells the exit of a run that is not measured to save those reads.
 */
static __always_inline void note_skipped(unsigned int with, __u32 cpu, void *ctx)
{
	struct fentry_nest *nest = with & WITH_SPARSE ? element(&nests, cpu) : NULL;

	if (nest)
		nest->skipped = (__u64)ctx;
}

static __always_inline bool was_skipped(__u32 cpu, void *ctx)
{
	const struct fentry_nest *nest = PATCHED(PATCH_SAMPLED) ? element(&nests, cpu) : NULL;

	return nest && nest->skipped == (__u64)ctx;
}

static __always_inline int enter(settings_t set, unsigned int with, void *ctx)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct fentry_state *state = state_at_entry(with, cpu);
	__u64 count = value_count(set);
	struct fentry_nest *nest = NULL;
	struct fentry_frame *frame;
	__u64 start_ns = 0;
	__u64 gap_ns = 0;
	__u64 recorded = 1;
	struct run_keys keys;

	if (!state || !counts_now(set, state))
		return 0;
	state->run_cnt++;
	if (with & WITH_STORE)
		count_in_store(ctx, &keys, cpu);
	if (SETTING(trace))
		start_ns = note_start(&gap_ns);
	else if (!count)
		return 0;
	/* User space sends the first run this way, so later ones pay for no further test. */
	if (unlikely(frames_in_use(state))) {
		choose_costs(state);
		/* Or the compiler keeps a pointer to the keys in one more saved register. */
		core_opaque(state);
		frames_sweep(set, state, (__u64)ctx);
	}
	if (SETTING(nested) && !(nest = element(&nests, cpu)))
		return 0;
	if (PATCHED(PATCH_SAMPLED)) {
		recorded = (__u32)((__u32)state->run_cnt * GOLDEN) < threshold_of(with, state);
		/* A caller's correction needs every one of its callees measured. */
		if (!(recorded | (nest ? nest->depth : 0))) {
			note_skipped(with, cpu, ctx);
			return 0;
		}
		note_skipped(with, cpu, NULL);
	}
	frame = frame_open(set, state, (__u64)ctx);
	if (SETTING(trace)) {
		frame->start_ns = start_ns;
		frame->gap_ns = gap_ns;
	}
	if (with & WITH_STORE)
		*keys_of(frame) = keys;
	if (nest) {
		nest->depth++;
		frame->recorded = recorded;
		FOR_VALUES(i, count)
		{
			frame->values[i].probes = nest->probes[i];
			frame->values[i].callees = nest->callees[i];
		}
	}
	if (PATCHED(PATCH_GUARD))
		frame->switches = core_read(&switches, cpu);
	FOR_VALUES(i, count)
	read_value(set, i, cpu, &frame->values[i].reading);
	return 0;
}

static __always_inline void add(settings_t set, void *total, __u64 amount)
{
	if (SETTING(shared))
		__sync_fetch_and_add((__u64 *)total, amount);
	else
		*(__u64 *)total += amount;
}

static __noinline void keep_shared_extreme(__u64 *kept, __u64 cost, __u64 which)
{
	store_extreme(kept, cost, which);
}

/* Stores a new minimum or maximum. Where CPUs share the cell, another may be storing one too. */
static __always_inline void set_record(settings_t set, __u64 *kept, __u64 cost, __u64 which)
{
	if (SETTING(shared))
		keep_shared_extreme(kept, cost, which);
	else
		*kept = cost;
}

static __always_inline __u64 read_ret(void *ctx, const struct fentry_site *site)
{
	__u64 ret = 0;

	if (settings.has_ret_helper) {
		bpf_get_func_ret(ctx, &ret);
	} else {
		/* The verifier wants a constant offset into the context. */
		repeat(slot, FENTRY_MAX_ARGS + 1) {
			if (PATCHED(PATCH_RET_SLOT) == slot + 1)
				asm volatile("%0 = *(u64 *)(%1 + %2)"
					     : "=r"(ret)
					     : "r"(ctx), "i"(8 * slot));
		}
	}
	return ((ret & site->ret_mask) ^ site->ret_sign) - site->ret_sign;
}

/* The first run with a new return value claims a lane for it. */
static __always_inline __u32 lane_of(struct fentry_site *site, __u64 ret)
{
	__u64 key = ret ^ FENTRY_RET_BIAS;

#pragma nounroll
	for (__u32 lane = 0; key && lane < FENTRY_RET_LANES; lane++) {
		__u64 *slot = &site->ret_keys[lane & (FENTRY_RET_LANES - 1)];
		__u64 held = *slot ?: __sync_val_compare_and_swap(slot, 0, key);

		if (!held || held == key)
			return lane;
	}
	return FENTRY_RET_LANES;
}

/* `keys` is NULL for a run that has no frame. */
static __noinline void count_ret_in_store(void *ctx, struct run_keys *keys)
{
	const struct fentry_site *site = element(&sites, PATCHED(PATCH_SITE));
	struct run_facts facts = { .at_exit = true, .has_ret = true };
	struct run_keys unused = {};

	if (!site || !site->ret_mask)
		return;
	facts.ret = read_ret(ctx, site);
	store_count(PATCHED(PATCH_SITE), &facts, keys ?: &unused);
}

/* Finds the cell for the run's return value and counts the run there. */
static __always_inline struct fentry_cell *cell_of(settings_t set, void *ctx, struct run *run)
{
	struct fentry_site *site = NULL;
	struct fentry_cell *cell;

	if (SETTING(by_ret) || SETTING(trace))
		site = element(&sites, PATCHED(PATCH_SITE));
	if (site)
		run->ret = read_ret(ctx, site);
	if (!SETTING(by_ret) || !site)
		return element(&cells, run->state->first_cell);
	run->state->scratch[1] = run->state->first_cell + lane_of(site, run->ret);
	cell = element(&cells, *(volatile __u64 *)&run->state->scratch[1]);
	if (cell)
		add(set, &cell->run_cnt, 1);
	return cell;
}

static __always_inline enum loss
check_leader(settings_t set, __u32 i, const struct fentry_start *start, const struct end *end)
{
	__u64 enabled;

	if (unlikely(core_failed(start->reading | end->reading))) {
		starved = 1;
		return core_loss(core_failed(end->reading) ? end->reading : start->reading);
	}
	if (!has_bit(SETTING(timed), i))
		return LOSS_NONE;
	enabled = end->enabled - start->enabled;
	if (enabled != end->running - start->running)
		return LOSS_MULTIPLEXED;
	/* An event does not come back with its CPU, and then its times stand still too. */
	return enabled || end->reading != start->reading ? LOSS_NONE : LOSS_READ_FAILED;
}

static __always_inline enum loss check_value(settings_t set, struct run *run, __u32 i,
					     const struct end *end)
{
	const struct fentry_start *start = &run->frame->values[i];

	if (has_bit(SETTING(leaders), i))
		run->group_loss = check_leader(set, i, start, end);
	if (i < SETTING(counter_count) && run->group_loss != LOSS_NONE)
		return run->group_loss;
	if (run->switched && i != SETTING(elapsed))
		return LOSS_PREEMPTED;
	/* Only a run that took over the frame during this probe can have begun later. */
	return (__s64)(end->reading - start->reading) < 0 ? LOSS_RECURSION : LOSS_NONE;
}

/* Does for the run's slices what tally_value(), which must follow, does for its cell. */
static __noinline void store_value(const struct fentry_frame *frame, __u32 i, __u64 reading,
				   const struct fentry_state *state, const struct fentry_nest *nest)
{
	__u64 raw = reading - frame->values[i].reading;
	struct outcome outcome = { .raw = raw, .loss = LOSS_NONE };

	if (nest) {
		outcome.nested = nest->probes[i] - frame->values[i].probes;
		outcome.callees = nest->callees[i] - frame->values[i].callees;
	}
	outcome.cost = core_clamp(raw - state->cost.baseline[i] - outcome.nested);
	outcome.nested += state->cost.excess[i];
	store_add_to_slices(&outcome, PATCHED(PATCH_SITE), keys_of(frame), i);
}

/* Returns the corrected cost. */
static __always_inline __u64 tally_value(settings_t set, struct run *run, __u32 i, __u64 reading)
{
	const struct fentry_start *start = &run->frame->values[i];
	struct fentry_tally *tally = &run->cell->tallies[i];
	__u64 raw = reading - start->reading;
	__s64 net = raw - run->state->cost.baseline[i];
	__u64 bucket;
	__u64 cost;

	/* After a context switch, the CPU's totals hold other threads' runs. */
	if (run->nest && !run->switched) {
		__u64 nested = run->nest->probes[i] - start->probes;

		net -= nested;
		add(set, &tally->nested, nested);
		add(set, &tally->callees, run->nest->callees[i] - start->callees);
		run->nest->callees[i] = start->callees + net;
	}
	cost = core_clamp(net);
	if (unlikely(cost < tally->min))
		set_record(set, &tally->min, cost, KEEP_MIN);
	if (unlikely(cost > tally->max))
		set_record(set, &tally->max, cost, KEEP_MAX);
	bucket = probe_bucket(cost);
	core_opaque(bucket);
	if (likely(bucket < HIST_BUCKETS))
		add(set, &tally->buckets[bucket], 1);
	add(set, &tally->sum, raw);
	add(set, &tally->count, 1);
	return cost;
}

static __always_inline void keep_cost(settings_t set, volatile struct fentry_state *state, __u32 i,
				      __u64 cost, bool valid)
{
	if (!SETTING(trace))
		return;
	state->costs[i] = cost;
	state->valid = (state->valid & ~(1U << i)) | valid << i;
}

static __always_inline void send_record(settings_t set, void *ctx, const struct run *run)
{
	struct fentry_site *site = element(&sites, PATCHED(PATCH_SITE));
	struct run_record record = {
		.start_ns = run->frame->start_ns,
		.gap_ns = run->frame->gap_ns,
		.ret = run->ret,
		.target = site ? site->target : 0,
	};

	if (SETTING(above) == ABOVE_GAP && record.gap_ns <= SETTING(above_value))
		return;
	FOR_VALUES(i, SETTING(value_count))
	{
		__u64 metric = SETTING(metrics[i]);

		if (i == SETTING(above) && run->state->costs[i] <= SETTING(above_value))
			return;
		if (metric >= METRIC_SLOTS)
			continue;
		record.values[metric] = run->state->costs[i];
		record.valid |= (run->state->valid >> i & 1) << metric;
	}
	core_send(ctx, &records, &record, 0);
}

/* Tells the runs that are open around this one what its probes have added to them. */
static __always_inline void charge_callers(settings_t set, const struct run *run, __u32 cpu,
					   const struct end *ends)
{
	if (likely(run->nest->depth))
		run->nest->depth--;
	FOR_VALUES(i, SETTING(value_count))
	{
		run->nest->probes[i] += run->state->cost.whole[i];
		if (SETTING(self_timed))
			charge_since(set, run->nest, i, cpu, ends[i].reading);
	}
}

static __always_inline void account(settings_t set, unsigned int with, void *ctx, struct run *run,
				    __u32 cpu, const struct end *ends)
{
	bool recorded = true;

	if (SETTING(nested) && !(run->nest = element(&nests, cpu)))
		return;
	if (run->nest && PATCHED(PATCH_SAMPLED)) {
		/* Looked up for every run, since the probe's length must not depend on the run. */
		struct fentry_cell *spare = element(&cells, run->state->spare_cell);

		recorded = run->frame->recorded;
		run->cell = recorded ? run->cell : spare;
		if (!run->cell)
			return;
	}
	FOR_VALUES(i, SETTING(value_count))
	{
		__u32 loss = check_value(set, run, i, &ends[i]);

		if (unlikely(loss < LOSS_COUNT)) {
			run->state->values_lost[i][loss] += recorded;
			keep_cost(set, run->state, i, 0, false);
		} else {
			if (with & WITH_STORE && recorded)
				store_value(run->frame, i, ends[i].reading, run->state,
					    run->switched ? NULL : run->nest);
			keep_cost(set, run->state, i, tally_value(set, run, i, ends[i].reading),
				  true);
		}
	}
	/* A record and the store would not both fit on the stack. */
	if (!(with & WITH_STORE) && SETTING(trace) && recorded && !run->state->calibrating)
		send_record(set, ctx, run);
	if (run->nest)
		charge_callers(set, run, cpu, ends);
}

static __always_inline void read_ends(settings_t set, __u32 cpu, __u64 count, struct end *ends)
{
#pragma unroll
	for (int i = METRIC_SLOTS - 1; i >= 0; i--) {
		if ((__u32)i < count)
			read_value(set, i, cpu, &ends[i].reading);
	}
}

static __always_inline int leave(settings_t set, unsigned int with, void *ctx)
{
	__u32 cpu = bpf_get_smp_processor_id();
	bool reads_first = with & WITH_SPARSE && !was_skipped(cpu, ctx);
	bool stores_ret = with & WITH_STORE && store_keeps(BY_RET);
	struct run run = { .group_loss = LOSS_NONE };
	struct end ends[METRIC_SLOTS];
	__u64 count;
	__u64 *held;

	if (reads_first)
		read_ends(set, cpu, value_count(set), ends);
	run.state = element(&states, own_state_key(cpu));
	count = value_count(set);
	if (!run.state)
		return 0;
	if (frames_in_use(run.state)) {
		if (!reads_first)
			read_ends(set, cpu, count, ends);
		run.frame = frame_find(set, run.state, (__u64)ctx, &held);
	}
	if (!run.frame) {
		if (SETTING(by_ret) && site_is_active(with) && counts_now(set, run.state))
			cell_of(set, ctx, &run);
		if (stores_ret && site_is_active(with) && counts_now(set, run.state))
			count_ret_in_store(ctx, NULL);
		return 0;
	}
	if (PATCHED(PATCH_GUARD))
		run.switched = core_read(&switches, cpu) != run.frame->switches;
	if (stores_ret)
		count_ret_in_store(ctx, keys_of(run.frame));
	run.cell = cell_of(set, ctx, &run);
	if (run.cell)
		account(set, with, ctx, &run, cpu, ends);
	*held = 0;
	return 0;
}
