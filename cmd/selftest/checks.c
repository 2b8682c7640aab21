// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A trial goes in rounds. Each runs the probed copy of the subject, and then the other two between
 * readings of this thread's own counters. The round with the median ratio of the two figures
 * decides, so an interrupt or a change of the machine's speed does not.
 */
#include "selftest/checks.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/bench.h"
#include "bench/input/packet_file.h"
#include "perf/meter.h"
#include "engine/engine.h"
#include "host/cpus.h"
#include "method/patch/ticks.h"
#include "method/sample/sampler.h"
#include "method/uprobe/attach/kernel_link.h"
#include "perf/counters.h"
#include "perf/liveness.h"
#include "selftest/subjects.h"

#define MAX_ROUNDS 31
/* For sampling, which needs some dozens of samples, and for `prog bench`. */
#define LONG_ROUND_NS (40 * NS_PER_MS)
#define SHORT_RUNS 20
/* For a clock too coarse to see the runs. */
#define MIN_RUN_NS 2000ULL
/* Shares of the true cost. A count of instructions may differ by what a PMU adds to its reads. */
#define TOLERANCE 0.25
#define EXACT_TOLERANCE 0.001

static const char *const metric_names[] = { "cycles", "instructions", "time", "cpu_time" };

/* In the order in which they are tried. test_run comes last, since it changes the process. */
static const struct way {
	const char *method;
	enum method_id id; /* METHOD_AUTO where the keyword `method` has no name for it */
	enum target_code code;
	size_t first_metric; /* of metric_names */
	size_t metrics;
	size_t rounds;
	__u32 runs; /* in a round; 0 for as many as take LONG_ROUND_NS */
	bool counters_alone;
} ways[] = {
	{ "fentry", METHOD_FENTRY, CODE_BPF, 0, 4, MAX_ROUNDS, .runs = SHORT_RUNS },
	/* Reading a clock waits for earlier instructions, and reading a counter does not. */
	{ "fentry", METHOD_FENTRY, CODE_BPF, 0, 2, MAX_ROUNDS, SHORT_RUNS, .counters_alone = true },
	{ "stats", METHOD_STATS, CODE_BPF, 2, 1, MAX_ROUNDS, .runs = SHORT_RUNS },
	{ "sample", METHOD_SAMPLE, CODE_BPF, 0, 3, .rounds = 9 },
	{ "uprobe", METHOD_AUTO, CODE_USER, 0, 4, 11, .runs = SHORT_RUNS },
	{ "patch", METHOD_PATCH, CODE_USER, 2, 1, MAX_ROUNDS, .runs = SHORT_RUNS },
	{ "test_run", METHOD_AUTO, CODE_BPF, 0, 4, .rounds = 7 },
};

struct round {
	double expected;
	double measured; /* NAN if the method had no figure */
	double overhead;
	double doubt; /* how far the method's own cost may have moved its figure */
};

/* One of the metrics that a trial can measure. */
struct tried {
	struct check *check;
	struct metric metric;
	struct meter meter; /* for the unprobed copies */
	struct meter reserved; /* holds a counter for the method until the trial begins */
	struct round rounds[MAX_ROUNDS];
};

struct trial {
	const struct way *way;
	struct subject subject;
	struct args args;
	struct engine engine;
	struct tried tried[ARRAY_SIZE(metric_names)]; /* as args.metrics */
	size_t round;
	__u32 runs; /* in a round */
};

static bool is_bench(const struct way *way)
{
	return way->id == METHOD_AUTO && way->code == CODE_BPF;
}

static enum metric_mode mode_of(const struct way *way)
{
	return way->code == CODE_USER ? MODE_USER : MODE_KERNEL;
}

static char *why_no_method(const struct way *way)
{
	if (way->id == METHOD_PATCH)
		return xstrdup(ticks_machine_refusal(true));
	if (way->id != METHOD_AUTO)
		return method_named(way->id)->try_machine();
	if (is_bench(way) || !uprobe_try_multi())
		return NULL;
	return xstrdup(uprobe_kernel_refusal()
			       ?: uprobe_try_classic()
				  ? "the kernel refuses uprobes; see 'bpfprof feature'"
				  : NULL);
}

/* Its true cost is the length of the code, so it needs no meter. */
static bool is_built_in(const struct check *check)
{
	return !strcmp(check->metric, "instructions");
}

static bool start_meter(const struct trial *trial, const struct tried *tried, struct meter *meter)
{
	AUTO_FREE char *why =
		meter_open(meter, &tried->metric, mode_of(trial->way), sched_getcpu());

	meter_switch(meter, true);
	return !why;
}

/* Whether the PMU has room for the metric beside those that the trial has already. */
static bool reserve_counters(const struct trial *trial, struct tried *tried)
{
	if (start_meter(trial, tried, &tried->reserved) &&
	    (is_built_in(tried->check) || start_meter(trial, tried, &tried->meter)))
		return true;
	meter_close(&tried->reserved);
	meter_close(&tried->meter);
	return false;
}

/*
 * Adds the check to the trial, or gives it its verdict if the metric cannot be tried. False if it
 * must wait for another trial, since this one has taken the free counters.
 */
static bool offer_metric(struct trial *trial, struct check *check, const char *no_method)
{
	struct metric_set *metrics = &trial->args.metrics;
	struct tried *tried = &trial->tried[metrics->count];
	enum metric_mode mode = mode_of(trial->way);
	struct metric *metric = &tried->metric;

	*tried = (struct tried){ check, .meter.fd = -1, .reserved.fd = -1 };
	metric_parse(check->metric, metric);
	check->unit = metric->unit;
	if (!no_method)
		metric_put_to_test(metric, mode);
	check->reason = xstrdup(no_method)
				?: trial->way->id == METHOD_SAMPLE ? sampler_try_metric(metric)
								   : counter_try(metric, mode);
	check->verdict = metric->dead ? CHECK_WRONG : CHECK_UNAVAILABLE;
	if (check->reason)
		return true;
	if (reserve_counters(trial, tried))
		metric_set_add(metrics, metric);
	else if (metrics->count)
		return false;
	else
		check->reason = xasprintf(
			"the check needs %s, and the PMU is too small or pinned events have them",
			is_built_in(check) ? "a free counter" : "two free counters");
	return true;
}

static __u64 read_meter(struct tried *tried)
{
	return is_built_in(tried->check) ? 0 : meter_read(&tried->meter);
}

/* The cost of one run of that copy, for each metric. */
static int weigh_copy(struct trial *trial, enum copy copy, __u32 runs, double costs[])
{
	size_t count = trial->args.metrics.count;
	int err = 0;

	/* The first pass only warms the caches. */
	for (int pass = 0; !err && pass < 2; pass++) {
		__u64 before[ARRAY_SIZE(trial->tried)];

		for (size_t i = 0; i < count; i++)
			before[i] = read_meter(&trial->tried[i]);
		err = subject_run(&trial->subject, copy, pass ? runs : 1);
		for (size_t i = count; i--;)
			costs[i] = (double)(read_meter(&trial->tried[i]) - before[i]) / runs;
	}
	return err;
}

static int weigh_round(struct trial *trial, __u32 runs)
{
	double full[ARRAY_SIZE(trial->tried)] = {};
	double empty[ARRAY_SIZE(trial->tried)] = {};
	int err = weigh_copy(trial, COPY_UNPROBED, runs, full)
			  ?: weigh_copy(trial, COPY_EMPTY, runs, empty);

	for (size_t i = 0; i < trial->args.metrics.count; i++)
		trial->tried[i].rounds[trial->round].expected = full[i] - empty[i];
	return err;
}

/*
 * Interrupts, the sampler's own among them, are part of a long round and seldom of a short one.
 * Which of the two a method comes closer to depends on the machine.
 */
static int weigh_long_round(struct trial *trial)
{
	double long_costs[ARRAY_SIZE(trial->tried)] = {};
	int err = weigh_round(trial, trial->runs / 2 + 1);

	for (size_t i = 0; i < trial->args.metrics.count; i++)
		long_costs[i] = trial->tried[i].rounds[trial->round].expected;
	err = err ?: weigh_round(trial, SHORT_RUNS);
	for (size_t i = 0; i < trial->args.metrics.count; i++) {
		struct round *round = &trial->tried[i].rounds[trial->round];

		round->doubt += fabs(long_costs[i] - round->expected);
	}
	return err;
}

static void take_rows(struct trial *trial, const struct report *report)
{
	for (size_t i = 0; i < trial->args.metrics.count; i++)
		trial->tried[i].rounds[trial->round].measured = NAN;
	vec_for(row, &report->rows) {
		int index = metric_set_find(&trial->args.metrics, row->metric->name);
		struct tried *tried = index < 0 ? NULL : &trial->tried[index];

		if (!tried)
			continue;
		tried->rounds[trial->round] = (struct round){
			.measured = row->per_run.has_mean ? row->per_run.mean : NAN,
			.overhead = row->overhead.done ? row->overhead.per_run : NAN,
			.doubt = notes_have(&row->notes, NOTE_SAMPLES_LATE) ? INFINITY
									    : row->overhead.spread,
		};
		if (row->error && !tried->check->reason)
			tried->check->reason = xstrdup(row->error);
	}
}

static int measure_by_engine(struct trial *trial)
{
	AUTO(report_freep) struct report *report = NULL;
	int err = subject_run(&trial->subject, COPY_PROBED, trial->runs)
			  ?: engine_read(&trial->engine);

	if (err)
		return err;
	report = engine_report(&trial->engine, &(struct view){ .zeros = true }, false);
	take_rows(trial, report);
	return 0;
}

static int measure_by_bench(struct trial *trial)
{
	AUTO_CLOSE int fd = subject_object_file();
	AUTO_FREE char *word = xasprintf("/proc/self/fd/%d:" SUBJECT_PROG, fd);
	AUTO(targets_clear) struct targets targets = {};
	AUTO(object_file_clear) struct object_file file = {};
	AUTO(verified_clear) struct verified verified = {};
	AUTO(bench_config_clear)
	struct bench_config config = { .count = 1,
				       .limit_ns = LONG_ROUND_NS,
				       .packets.max_size = PACKET_MAX_BYTES };
	AUTO(bench_clear) struct bench bench = {};
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	AUTO(report_freep) struct report *report = NULL;
	const struct bpf_program *program = NULL;
	int err = fd < 0 ? fd : object_file_open(word, &file) ?: object_file_choose(&file, NULL, &program);

	if (err)
		return err;
	method_config_init(&config.probe, &trial->args, NULL);
	config.verified[0] = &verified;
	config.objects[0] = object_of(&file, program, &targets);
	err = packets_read(NULL, &config.packets);
	err = err ?: bench_measure(&config, &bench);
	if (err)
		return err;
	bench_to_snapshot(&bench, &snapshot);
	report = report_between(NULL, &snapshot, &(struct view){}, &bench.machine);
	take_rows(trial, report);
	return 0;
}

static __u32 runs_that_take(const struct trial *trial, __u64 ns)
{
	__u32 runs = 100;
	__u64 start_ns;

	subject_run(&trial->subject, COPY_UNPROBED, 1);
	start_ns = clock_now_ns();
	subject_run(&trial->subject, COPY_UNPROBED, runs);
	return ns * runs / MAX(clock_now_ns() - start_ns, runs * MIN_RUN_NS) + 1;
}

static int run_rounds(struct trial *trial)
{
	const struct way *way = trial->way;
	int err = 0;

	trial->runs = way->runs ?: runs_that_take(trial, LONG_ROUND_NS);
	for (; !err && trial->round < way->rounds; trial->round++) {
		err = is_bench(way) ? measure_by_bench(trial) : measure_by_engine(trial);
		err = err ?: way->runs ? weigh_round(trial, way->runs) : weigh_long_round(trial);
	}
	return err;
}

/* -EOPNOTSUPP if the method turns out not to be on offer. */
static int run_trial(struct trial *trial)
{
	const struct way *way = trial->way;
	struct engine *engine = &trial->engine;
	AUTO_FREE char *why = NULL;
	int err;

	trial->subject.code = way->code;
	trial->args.method = way->id;
	err = way->id == METHOD_PATCH ? subject_fork(&trial->subject) : 0;
	trial->args.pid = way->code == CODE_USER ? trial->subject.worker ?: getpid() : 0;
	err = err ?: engine_open(engine, &trial->args, NULL)
		      ?: subject_open(&trial->subject, &engine->targets);
	if (err || is_bench(way))
		return err ?: run_rounds(trial);
	if (way->code == CODE_BPF &&
	    (why = method_named(way->id)->try_target(engine->targets.items[0])))
		return log_err(-EOPNOTSUPP, "%s", why);
	return engine_attach(engine) ?: engine_start(engine) ?: run_rounds(trial);
}

/* A round without a figure counts as the highest, so it takes half of them to leave none. */
static int compare_rounds(const void *left, const void *right)
{
	const struct round *a = left;
	const struct round *b = right;

	return COMPARE(!!isnan(a->measured), !!isnan(b->measured))
		       ?: COMPARE(a->measured / a->expected, b->measured / b->expected);
}

/* Whether nearly all rounds are off in one direction, by more than their doubt explains. */
static bool is_off_throughout(const struct round *rounds, size_t count)
{
	size_t above = 0;
	size_t below = 0;

	for (const struct round *round = rounds; round < rounds + count; round++) {
		double slack = TOLERANCE * round->expected + round->doubt;

		above += !(round->measured <= round->expected + slack);
		below += round->measured < round->expected - slack;
	}
	return MAX(above, below) >= count - count / 8;
}

static void judge(const struct trial *trial, struct tried *tried)
{
	struct check *check = tried->check;
	const struct round *median = &tried->rounds[trial->round / 2];
	bool exact = is_built_in(check) && trial->way->id != METHOD_SAMPLE;

	for (size_t i = 0; is_built_in(check) && i < trial->round; i++)
		tried->rounds[i].expected = (double)trial->subject.instructions;
	qsort(tried->rounds, trial->round, sizeof(*median), compare_rounds);
	check->measured = median->measured;
	check->expected = median->expected;
	check->overhead = median->overhead;
	check->tolerance = (exact ? EXACT_TOLERANCE : TOLERANCE) * check->expected;
	if (fabs(check->measured - check->expected) <= check->tolerance) {
		check->verdict = CHECK_OK;
		free(take_ptr(check->reason));
	} else if (exact || isnan(check->measured) ||
		   is_off_throughout(tried->rounds, trial->round)) {
		check->verdict = CHECK_WRONG;
	} else {
		check->verdict = CHECK_NOISY;
		check->reason =
			check->reason
				?: xstrdup("this machine's speed or interrupts vary too much to tell; try again when it is quieter");
	}
}

/* Tries as many of the checks as fit on the PMU together. Returns the first that is left. */
static struct check *check_some(const struct way *way, struct check *check, const struct check *end)
{
	AUTO_FREE struct trial *trial = xcalloc(1, sizeof(*trial));
	AUTO_FREE char *no_method = why_no_method(way);
	int err;

	trial->way = way;
	while (check < end && offer_metric(trial, check, no_method))
		check++;
	for (size_t i = 0; i < trial->args.metrics.count; i++)
		meter_close(&trial->tried[i].reserved);
	err = trial->args.metrics.count ? run_trial(trial) : 0;
	for (struct tried *tried = trial->tried; tried < trial->tried + trial->args.metrics.count;
	     tried++) {
		meter_close(&tried->meter);
		if (!err) {
			judge(trial, tried);
			continue;
		}
		tried->check->verdict = err == -EOPNOTSUPP ? CHECK_UNAVAILABLE : CHECK_WRONG;
		tried->check->reason = tried->check->reason ?: xstrdup(log_last_error());
	}
	engine_clear(&trial->engine);
	subject_clear(&trial->subject);
	return check;
}

static void check_way(struct checks *checks, const struct way *way)
{
	struct check *end;

	for (size_t i = 0; i < way->metrics; i++)
		*vec_push(&checks->list) = (struct check){
			.method = way->method,
			.metric = metric_names[way->first_metric + i],
			.counters_alone = way->counters_alone,
			.expected = NAN,
			.measured = NAN,
			.tolerance = NAN,
			.overhead = NAN,
		};
	end = checks->list.items + checks->list.count;
	for (struct check *next = end - way->metrics; next < end;)
		next = check_some(way, next, end);
}

void checks_run(struct checks *checks)
{
	enum log_level level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
	struct metric_set usual = {};

	/* On hybrid cores, the three copies must run on one kind. */
	metric_set_default(&usual);
	affinity_pin(meter_choose_cpu(&usual));
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		check_way(checks, &ways[i]);
	log_set_level(level);
}

void checks_clear(struct checks *checks)
{
	vec_for(check, &checks->list)
		free(check->reason);
	vec_free(&checks->list);
}
