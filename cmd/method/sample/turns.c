// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Neither fentry nor the kernel's statistics see a tail call. A breakpoint where it enters does,
 * but at many times the cost of a stage. So turns are short and sampling is off during them.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "method/fentry/try.h"
#include "method/sample/interrupts.h"
#include "method/sample/state.h"
#include "target/attachment/locate.h"
#include "target/prog/jit.h"

/* Hits and the setting of breakpoints take one part in this many of a CPU. */
#define DUTY 64
/*
 * A turn lasts for so many hits, within these bounds. bpfprof makes about 20 system calls in it,
 * which are runs of a program that traces those, and must not weigh more than 1%.
 */
#define TURN_HITS 2000
#define MIN_TURN_NS NS_PER_MS
#define MAX_TURN_NS (10 * NS_PER_MS)
/* Where bpfprof is stopped or starved during a turn, the kernel ends it on each CPU after these. */
#define MAX_HITS (25 * TURN_HITS)
/* The stages that have shown neither a sample nor a hit, of which a cycle tries this many. */
#define IDLE_STAGES (4 * TURN_SLOTS)

int turns_open(struct sampling *self)
{
	struct turns *turns = &self->turns;

	if (!self->method.config->by[BY_CALLEE])
		return 0;
	/* Where the machine's policy refuses probes on programs, a breakpoint is no way round. */
	turns->refusal = fentry_try();
	if (turns->refusal)
		return 0;
	turns->timer_fd = ticker_open(0);
	if (turns->timer_fd < 0)
		return log_err(turns->timer_fd, "cannot set a timer for counting tail calls: %s",
			       strerror(-turns->timer_fd));
	ticker_once(turns->timer_fd, MIN_TURN_NS);
	return sampler_wake_on(self->sampler, turns->timer_fd);
}

/* A dispatcher can have hundreds of stages, and the tracker soon finds one that begins to run. */
static bool begins_runs(const struct entry_prog *prog)
{
	return prog->tracked->totals.runs ||
	       (prog->found.count && !target_prog(prog->found.items[0])->tail_call_target);
}

/* Returns what all entry programs have added to the kernel's statistics since the previous look. */
static struct prog_totals look_at_entries(struct sampling *self, bool was_paused)
{
	struct prog_totals added = {};

	vec_for(each, &self->entry_progs) {
		struct entry_prog *prog = *each;
		const struct prog_totals *now = &prog->tracked->totals;

		if (begins_runs(prog))
			tracked_look(prog->tracked);
		/* It came since, perhaps with the runs of a long life. */
		if (!prog->was_seen)
			prog->seen = *now;
		prog->paused_runs += was_paused ? now->runs - prog->seen.runs : 0;
		added.runs += now->runs - prog->seen.runs;
		added.time_ns += now->time_ns - prog->seen.time_ns;
		prog->seen = *now;
		prog->was_seen = true;
	}
	return added;
}

/*
 * The kernel masks breakpoints in an NMI and in a debug exception, so hits there would be missed,
 * and entry code and the scheduler are no place for a further exception. So only code that is known
 * to run with interrupts on gets one.
 */
static const char *check_contexts(const struct stage *stage)
{
	vec_for(entry, &stage->entries) {
		struct entry_prog *prog = entry->prog;

		if (!entry_runs(entry) || !prog->found.count)
			continue;
		if (interrupts_of(prog->found.items[0]) == INTERRUPTS_MAY_BE_OFF &&
		    !prog->located) {
			AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();

			progs_locate(scan, prog->found.items, 1, false);
			prog->located = true;
		}
		if (interrupts_of(prog->found.items[0]) != INTERRUPTS_ON)
			return "its hook may run with interrupts off, where bpfprof sets no breakpoint";
	}
	return NULL;
}

static const char *find_address(struct stage *stage)
{
	const struct prog *prog = target_prog(stage_target(stage));
	AUTO(prog_code_clear) struct prog_code code = {};
	size_t offset;

	prog_code_read(prog, &code);
	offset = jit_find_tail_entry(code.jit, code.jit_bytes ? prog->funcs.items->length : 0);
	stage->address = prog->funcs.items->address + offset;
	return offset ? NULL : "its JIT code begins in a way that bpfprof does not know";
}

static bool is_live(const struct stage *stage)
{
	return stage->has_samples || stage->has_hits;
}

static double share_of(const struct stage *stage)
{
	return stage->share.entry_runs ? stage->share.hits / stage->share.entry_runs : 1;
}

/* Stages of like shares go together, since the busiest one decides how long a turn is. */
static bool goes_before(const struct stage *a, const struct stage *b)
{
	if (is_live(a) != is_live(b))
		return is_live(a);
	return is_live(a) ? share_of(a) > share_of(b) : a->cycle < b->cycle;
}

static struct stage *next_in_cycle(struct sampling *self)
{
	struct turns *turns = &self->turns;
	struct stage *next = NULL;

	vec_for(each, &self->stages) {
		struct stage *stage = *each;

		if (stage->cycle != turns->cycle && !stage->uncounted && !stage_is_entry(stage) &&
		    !stage->prog->tracked->gone && (is_live(stage) || turns->idle_left) &&
		    stage_entry_runs(stage) > stage->share.upto &&
		    (!next || goes_before(stage, next)))
			next = stage;
	}
	if (next) {
		next->cycle = turns->cycle;
		turns->idle_left -= !is_live(next);
	}
	return next;
}

static char *explain(int err)
{
	if (err == -ENOSPC)
		return xstrdup(
			"the debug registers are taken; end the debugger or the perf that has them");
	return xasprintf("the kernel refuses a hardware breakpoint on the code: %s",
			 strerror(-err));
}

/* The descriptor keeps the code in its place for as long as the breakpoint is there. */
static int set_slot(struct turn_slot *slot, struct stage *stage, const struct cpus *cpus)
{
	int err;

	stage->uncounted = check_contexts(stage) ?: stage->address ? NULL : find_address(stage);
	if (stage->uncounted)
		return -ENOENT;
	*slot = (struct turn_slot){ stage, .prog_fd = prog_open(target_prog(stage_target(stage))) };
	err = slot->prog_fd < 0 ? slot->prog_fd
				: breakpoint_set(&slot->breakpoint, cpus, stage->address, MAX_HITS);
	if (err) {
		breakpoint_clear(&slot->breakpoint);
		fd_close(&slot->prog_fd);
	}
	return err;
}

static __u64 current_entry_runs(const struct stage *stage)
{
	vec_for(entry, &stage->entries) {
		if (begins_runs(entry->prog))
			tracked_look(entry->prog->tracked);
	}
	return stage_entry_runs(stage);
}

/* Both marks of a turn are made with the breakpoints on, so that their lags cancel. */
static bool make_mark(const struct turn_slot *slot, struct turn_mark *mark)
{
	double before = (double)current_entry_runs(slot->stage);
	bool is_whole = breakpoint_read(&slot->breakpoint, MAX_HITS, &mark->hits);

	mark->doubt = ((double)current_entry_runs(slot->stage) - before) / 2;
	mark->entry_runs = before + mark->doubt;
	return is_whole;
}

static void fill_slots(struct sampling *self, struct stage *stage)
{
	AUTO(cpus_clear) struct cpus cpus = {};
	struct turns *turns = &self->turns;

	for (int err = cpus_online(&cpus); !err && stage;) {
		err = set_slot(&turns->slots[turns->count], stage, &cpus);
		turns->count += !err;
		if (err == -ENOENT)
			err = 0;
		else if (err && turns->count)
			stage->cycle--;
		else if (err && !turns->refusal)
			turns->refusal = explain(err);
		stage = err || turns->count == TURN_SLOTS ? NULL : next_in_cycle(self);
	}
}

/* Samples and hits show that a stage runs. Before either, too few of its runs can have passed. */
static void pass_over_idle(struct sampling *self)
{
	vec_for(each, &self->stages) {
		struct stage *stage = *each;

		if (is_live(stage) || self->turns.cycle <= 1)
			continue;
		stage->share.upto = MAX(stage->share.upto, stage->idle_runs);
		stage->idle_runs = stage_entry_runs(stage);
	}
}

/* Returns how long the turn, or the wait for something to count, is to last. */
static __u64 begin_turn(struct sampling *self)
{
	struct turns *turns = &self->turns;
	__u64 cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	struct prog_totals pause = look_at_entries(self, false);
	/* After a long pause, only a second look shows whether the programs run now. */
	__u64 runs = turns->has_paused ? 0 : pause.runs;
	double hit_rate = 0;
	struct stage *stage = runs && turns->cycle ? next_in_cycle(self) : NULL;
	double rate = (double)runs / (double)(clock_now_ns() - turns->began_ns);

	if (runs && !stage) {
		turns->cycle++;
		turns->idle_left = IDLE_STAGES;
		pass_over_idle(self);
		stage = next_in_cycle(self);
	}
	turns->has_paused = false;
	turns->began_ns = clock_now_ns();
	turns->run_ns = runs ? (double)pause.time_ns / (double)runs : 0;
	if (stage) {
		sampler_pause(self->sampler, true);
		look_at_entries(self, false);
		fill_slots(self, stage);
	}
	if (stage && !turns->count) {
		sampler_pause(self->sampler, false);
		look_at_entries(self, true);
	}
	for (size_t i = 0; i < turns->count; i++) {
		make_mark(&turns->slots[i], &turns->slots[i].first);
		hit_rate += rate * share_of(turns->slots[i].stage);
	}
	turns->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	if (!turns->count)
		return MAX(MAX_TURN_NS, DUTY * turns->cpu_ns);
	/* It is worth at least as long as it takes to begin and end it. */
	return (__u64)fmax(MAX(MIN_TURN_NS, 2 * turns->cpu_ns),
			   fmin(TURN_HITS / hit_rate, MAX_TURN_NS));
}

/* A turn says nothing if bpfprof was held up at a mark for much of it. */
static void count_slot(const struct turn_slot *slot)
{
	struct turn_mark last;
	bool is_whole = make_mark(slot, &last);
	double entry_runs = last.entry_runs - slot->first.entry_runs;
	__u64 hits = last.hits - slot->first.hits;

	slot->stage->has_hits |= hits != 0;
	if (is_whole && entry_runs > 2 * (slot->first.doubt + last.doubt))
		run_share_add_turn(&slot->stage->share, (double)hits, entry_runs,
				   stage_entry_runs(slot->stage));
}

void turns_end(struct sampling *self)
{
	struct turns *turns = &self->turns;
	struct prog_totals turn;
	__u64 length_ns;
	__u64 cost_ns;

	if (!turns->count)
		return;
	cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - turns->cpu_ns;
	for (size_t i = 0; i < turns->count; i++)
		count_slot(&turns->slots[i]);
	while (turns->count) {
		breakpoint_clear(&turns->slots[--turns->count].breakpoint);
		fd_close(&turns->slots[turns->count].prog_fd);
	}
	turn = look_at_entries(self, true);
	sampler_pause(self->sampler, false);
	/* The hits are in the time that the kernel bills to the entry programs. */
	cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns +
		  growth((__u64)(turns->run_ns * (double)turn.runs), turn.time_ns);
	length_ns = clock_now_ns() - turns->began_ns;
	turns->began_ns += length_ns;
	turns->has_paused = turns->cycle > 1;
	/* Samples get at least half of the time. The first cycle is quick, for a short run's sake.
	 */
	ticker_once(turns->timer_fd,
		    MAX(turns->has_paused ? DUTY * cost_ns : 0, MIN(length_ns, NS_PER_S)));
}

/* A turn without runs costs nothing and says nothing, so it waits for some, though not for ever. */
static bool turn_waits(const struct turns *turns)
{
	const struct turn_slot *slot = turns->slots;

	return (double)current_entry_runs(slot->stage) <=
		       slot->first.entry_runs + 3 * slot->first.doubt &&
	       clock_now_ns() - turns->began_ns < NS_PER_S;
}

void turns_service(struct sampling *self)
{
	struct turns *turns = &self->turns;

	if (turns->timer_fd < 0 || !ticker_clear(turns->timer_fd))
		return;
	if (!turns->count)
		ticker_once(turns->timer_fd, begin_turn(self));
	else if (turn_waits(turns))
		ticker_once(turns->timer_fd, MAX_TURN_NS);
	else
		turns_end(self);
}

void turns_clear(struct sampling *self)
{
	turns_end(self);
	fd_close(&self->turns.timer_fd);
	free(take_ptr(self->turns.refusal));
}
