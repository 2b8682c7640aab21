// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A trial goes in rounds. Each runs the probed copy of the subject, and then the other two between
 * readings of this thread's own counters. The median round decides, so an interrupt or a change of
 * the machine's pace does not.
 */
#include "selftest/checks.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "bench/bench.h"
#include "bench/input/packet_file.h"
#include "bench/meter.h"
#include "engine/engine.h"
#include "host/cpus.h"
#include "method/sample/sampler.h"
#include "method/uprobe/attach/kernel_link.h"
#include "perf/counters.h"
#include "perf/liveness.h"
#include "selftest/subjects.h"

#define MOST_ROUNDS 31
/* A round of sampling must be long enough to hold some dozens of samples. */
#define SAMPLED_ROUNDS 7
#define SAMPLED_ROUND_NS (60 * NS_PER_MS)
#define BENCH_NS (300 * NS_PER_MS)
/* Shares of the true cost. A count of instructions may differ by what a PMU adds to its reads. */
#define TOLERANCE 0.25
#define EXACT_TOLERANCE 0.001

static const char *const metric_names[] = { "cycles", "instructions", "time", "cpu_time" };

/* In the order in which they are tried. test_run comes last, since it changes the process. */
static const struct way {
	const char *method;
	enum method_id id; /* METHOD_AUTO where the keyword `method` has no name for it */
	enum target_kind kind;
	size_t first_metric; /* of metric_names */
	size_t metrics;
	__u32 runs; /* in a round */
} ways[] = {
	{ "fentry", METHOD_FENTRY, TARGET_PROG, 0, 4, 10 },
	{ "stats", METHOD_STATS, TARGET_PROG, 2, 1, 10 },
	{ "sample", METHOD_SAMPLE, TARGET_PROG, 0, 3, 10 },
	{ "uprobe", METHOD_AUTO, TARGET_FUNC, 0, 4, 1 },
	{ "test_run", METHOD_AUTO, TARGET_PROG, 0, 4, 10 },
};

/* One of the metrics that a trial can measure. */
struct tried {
	struct check *check;
	struct metric reference;
	struct meter meter;
	double expected[MOST_ROUNDS];
	double measured[MOST_ROUNDS];
	double doubt; /* how far the correction may be off */
};

struct trial {
	const struct way *way;
	struct subject subject;
	struct args args;
	struct engine engine;
	struct tried tried[ARRAY_SIZE(metric_names)]; /* as args.metrics */
	size_t rounds;
};

static bool is_bench(const struct way *way)
{
	return way->id == METHOD_AUTO && way->kind == TARGET_PROG;
}

static enum metric_mode mode_of(const struct way *way)
{
	return way->kind == TARGET_FUNC ? MODE_USER : MODE_KERNEL;
}

static char *why_no_method(const struct way *way)
{
	if (way->id != METHOD_AUTO)
		return method_named(way->id)->try_machine();
	if (is_bench(way) || !uprobe_try_multi())
		return NULL;
	return xstrdup(uprobe_kernel_refusal()
			       ?: uprobe_try_classic()
				  ? "the kernel refuses uprobes; see 'bpfprof feature'"
				  : NULL);
}

/* Gives the check its verdict if the metric cannot be tried, or else adds it to the trial. */
static void offer_metric(struct trial *trial, struct check *check, const char *no_method)
{
	struct metric_set *metrics = &trial->args.metrics;
	struct tried *tried = &trial->tried[metrics->count];
	enum metric_mode mode = mode_of(trial->way);
	struct metric metric;

	metric_parse(check->metric, &metric);
	check->unit = metric.unit;
	if (!no_method)
		metric_put_to_test(&metric, mode);
	check->reason = xstrdup(no_method)
				?: trial->way->id == METHOD_SAMPLE ? sampler_try_metric(&metric)
								   : counter_try(&metric, mode);
	check->verdict = metric.dead ? CHECK_WRONG : CHECK_UNAVAILABLE;
	if (check->reason)
		return;
	metric_set_add(metrics, &metric);
	tried->check = check;
	tried->meter.fd = -1;
	/* The subjects never wait, and this clock leaves out the time for which they are preempted.
	 */
	metric_parse(metric.source == METRIC_TIME ? "cpu_time" : metric.name, &tried->reference);
}

static int open_meters(struct trial *trial)
{
	for (struct tried *tried = trial->tried; tried < trial->tried + trial->args.metrics.count;
	     tried++) {
		AUTO_FREE char *why = meter_open(&tried->meter, &tried->reference,
						 mode_of(trial->way), sched_getcpu());

		if (why)
			return log_err(-EBUSY, "cannot count %s of the unprobed copy: %s",
				       tried->check->metric, why);
		meter_switch(&tried->meter, true);
	}
	return 0;
}

/* Adds `weight` times the cost of one run of that copy to the round's expected figures. */
static int weigh_copy(struct trial *trial, enum copy copy, __u32 runs, double weight)
{
	size_t count = trial->args.metrics.count;
	__u64 before[ARRAY_SIZE(trial->tried)];
	int err;

	for (size_t i = 0; i < count; i++)
		before[i] = meter_read(&trial->tried[i].meter);
	err = subject_run(&trial->subject, copy, runs);
	for (size_t i = count; i--;)
		trial->tried[i].expected[trial->rounds] +=
			weight * (double)(meter_read(&trial->tried[i].meter) - before[i]) / runs;
	return err;
}

static void take_rows(struct trial *trial, const struct report *report)
{
	vec_for(row, &report->rows) {
		int index = metric_set_find(&trial->args.metrics, row->metric->name);
		struct tried *tried = index < 0 ? NULL : &trial->tried[index];

		if (!tried)
			continue;
		tried->measured[trial->rounds] = row->per_run.has_mean ? row->per_run.mean : NAN;
		tried->check->overhead = row->overhead.done ? row->overhead.per_run : NAN;
		tried->doubt = row->overhead.spread;
		if (row->error && !tried->check->reason)
			tried->check->reason = xstrdup(row->error);
	}
}

/* With a report, that stands for what the probed copy cost in every round. */
static int run_round(struct trial *trial, __u32 runs, const struct report *given)
{
	AUTO(report_freep) struct report *report = NULL;
	int err = 0;

	if (!given) {
		err = subject_run(&trial->subject, COPY_PROBED, runs)
			      ?: engine_read(&trial->engine);
		report = engine_report(&trial->engine, &(struct view){ .zeros = true }, false);
	}
	take_rows(trial, given ?: report);
	err = err ?: weigh_copy(trial, COPY_UNPROBED, runs, 1) ?: weigh_copy(trial, COPY_EMPTY, runs, -1);
	trial->rounds++;
	return err;
}

static __u32 runs_that_take(const struct trial *trial, __u64 ns)
{
	__u32 runs = 100;
	__u64 start_ns;

	subject_run(&trial->subject, COPY_UNPROBED, 1);
	start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	subject_run(&trial->subject, COPY_UNPROBED, runs);
	return ns * runs / (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns + 1) + 1;
}

static int run_rounds(struct trial *trial, const struct report *given)
{
	bool samples = trial->way->id == METHOD_SAMPLE;
	__u32 runs = samples ? runs_that_take(trial, SAMPLED_ROUND_NS) : trial->way->runs;
	int err = open_meters(trial);

	while (!err && trial->rounds < (samples ? SAMPLED_ROUNDS : MOST_ROUNDS))
		err = run_round(trial, runs, given);
	return err;
}

static int run_bench(struct trial *trial)
{
	AUTO_CLOSE int fd = subject_object_file();
	AUTO_FREE char *word = xasprintf("/proc/self/fd/%d:" SUBJECT_PROG, fd);
	AUTO(targets_clear) struct targets targets = {};
	AUTO(bench_config_clear)
	struct bench_config config = { .count = 1,
				       .limit_ns = BENCH_NS,
				       .packets.max_size = PACKET_MAX_BYTES };
	AUTO(bench_clear) struct bench bench = {};
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	AUTO(report_freep) struct report *report = NULL;
	int err = fd < 0 ? fd : object_open(word, config.objects);

	method_config_init(&config.probe, &trial->args, NULL);
	err = err ?: object_select(config.objects, NULL, &targets) ?: packets_read(NULL, &config.packets);
	err = err ?: bench_measure(&config, &bench);
	if (err)
		return err;
	bench_to_snapshot(&bench, &snapshot);
	report = report_between(NULL, &snapshot, &(struct view){}, &bench.machine);
	return run_rounds(trial, report);
}

/* -EOPNOTSUPP if the method turns out not to be on offer. */
static int run_trial(struct trial *trial)
{
	const struct way *way = trial->way;
	struct engine *engine = &trial->engine;
	AUTO_FREE char *why = NULL;
	int err;

	trial->subject.kind = way->kind;
	trial->args.method = way->id;
	trial->args.pid = way->kind == TARGET_FUNC ? getpid() : 0;
	err = engine_open(engine, &trial->args, NULL)
		      ?: subject_open(&trial->subject, &engine->targets);
	if (err || is_bench(way))
		return err ?: run_bench(trial);
	if (way->id != METHOD_AUTO &&
	    (why = method_named(way->id)->try_target(engine->targets.items[0])))
		return log_err(-EOPNOTSUPP, "%s", why);
	return engine_attach(engine) ?: engine_start(engine) ?: run_rounds(trial, NULL);
}

/* A round without a figure counts as the highest, so it takes half of them to leave none. */
static int compare_figures(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return COMPARE(!!isnan(a), !!isnan(b)) ?: COMPARE(a, b);
}

static double median(double *figures, size_t count)
{
	qsort(figures, count, sizeof(*figures), compare_figures);
	return figures[count / 2];
}

static void judge(const struct trial *trial, struct tried *tried)
{
	struct check *check = tried->check;
	bool is_built_in = !strcmp(check->metric, "instructions");

	check->measured = median(tried->measured, trial->rounds);
	check->expected = is_built_in ? (double)trial->subject.instructions
				      : median(tried->expected, trial->rounds);
	check->tolerance = is_built_in && trial->way->id != METHOD_SAMPLE
				   ? EXACT_TOLERANCE * check->expected
				   : TOLERANCE * check->expected + tried->doubt;
	check->verdict = fabs(check->measured - check->expected) <= check->tolerance ? CHECK_OK
										     : CHECK_WRONG;
	if (check->verdict == CHECK_OK)
		free(take_ptr(check->reason));
}

static void check_way(struct checks *checks, const struct way *way)
{
	AUTO_FREE struct trial *trial = xcalloc(1, sizeof(*trial));
	AUTO_FREE char *no_method = why_no_method(way);
	size_t first = checks->list.count;
	int err;

	trial->way = way;
	for (size_t i = 0; i < way->metrics; i++)
		*vec_push(&checks->list) =
			(struct check){ way->method,	  metric_names[way->first_metric + i],
					.expected = NAN,  .measured = NAN,
					.tolerance = NAN, .overhead = NAN };
	for (size_t i = first; i < checks->list.count; i++)
		offer_metric(trial, &checks->list.items[i], no_method);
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
