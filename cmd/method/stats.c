// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/stats.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/caps.h"
#include "method/baseline.h"
#include "method/empty.h"
#include "target/prog/prog.h"

#define CALIBRATION_BATCHES 41
#define RUNS_IN_A_BATCH 200
#define POLL_PERIOD_NS NS_PER_S

struct stats {
	unsigned int users;
	int fd; /* -1 where only the sysctl keeps them on */
	__u64 whole_after_ns; /* CLOCK_BOOTTIME; 0 for never */
	struct calibration calibration;
};

struct totals {
	__u64 runs;
	__u64 time_ns;
	__u64 skipped;
};

/* The program is held between polls, so that its last runs can be read after its owner drops it. */
struct watch {
	const struct target *target;
	char *why;
	int fd;
	bool traced;
	bool gone;
	bool ended_unseen; /* it went while it was not held */
	struct totals first;
	struct totals latest;
};

struct stats_probe {
	struct probe probe;
	struct stats *stats;
	const struct probe_config *config;
	struct calibration overhead;
	__u64 polled_ns;
	bool stopped;
	VEC(struct watch) watches;
};

int stats_open(struct stats **out)
{
	int fd = bpf_enable_stats(BPF_STATS_RUN_TIME);
	char sysctl[8];

	if (fd < 0 &&
	    (file_read_line(sysctl, sizeof(sysctl), "/proc/sys/kernel/bpf_stats_enabled") ||
	     strcmp(sysctl, "1") != 0))
		return fd;
	*out = xmemdup(&(struct stats){ .users = 1, .fd = fd < 0 ? -1 : fd }, sizeof(**out));
	return 0;
}

char *stats_explain(int err)
{
	if (err == -EPERM && !caps_have(NEED_SYS_ADMIN))
		return xstrdup(
			"switching run-time statistics on needs CAP_SYS_ADMIN; run as root, or set kernel.bpf_stats_enabled to 1");
	if (err == -EINVAL)
		return xstrdup("this kernel has no BPF_ENABLE_STATS; use Linux 5.8 or later");
	return xasprintf(
		"the kernel refuses to switch run-time statistics on (%s); set kernel.bpf_stats_enabled to 1",
		strerror(-err));
}

void stats_count_from_load(struct stats *stats)
{
	stats->whole_after_ns = stats->whole_after_ns ?: clock_read_ns(CLOCK_BOOTTIME);
}

struct stats *stats_share(struct stats *stats)
{
	stats->users++;
	return stats;
}

void stats_free(struct stats *stats)
{
	if (--stats->users)
		return;
	fd_close(&stats->fd);
	free(stats);
}

static int read_totals(int fd, struct totals *totals)
{
	struct bpf_prog_info info;
	int err = prog_read_info(fd, &info);

	if (!err)
		*totals = (struct totals){ info.run_cnt, info.run_time_ns, info.recursion_misses };
	return err;
}

static int calibrate(struct calibration *calibration)
{
	AUTO_CLOSE int fd =
		empty_load(&(struct empty_shape){ .type = BPF_PROG_TYPE_SOCKET_FILTER });
	double means[CALIBRATION_BATCHES];
	struct totals before = {};

	for (size_t i = 0; i < ARRAY_SIZE(means); i++) {
		struct totals after = {};
		int err = fd < 0 ? fd : empty_run(fd, RUNS_IN_A_BATCH, NULL) ?: read_totals(fd, &after);

		if (err || after.runs == before.runs)
			return err ?: -ENODATA;
		means[i] = (double)(after.time_ns - before.time_ns) /
			   (double)(after.runs - before.runs);
		before = after;
	}
	*calibration = baseline_of(means, ARRAY_SIZE(means));
	return 0;
}

int stats_calibration(struct stats *stats, struct calibration *calibration)
{
	int err = stats->calibration.done ? 0 : calibrate(&stats->calibration);

	if (err)
		return log_err(err,
			       "cannot calibrate with an empty program: %s; 'raw' goes without",
			       strerror(-err));
	*calibration = stats->calibration;
	return 0;
}

static struct stats_probe *stats_probe_of(const struct probe *probe)
{
	return container_of(probe, struct stats_probe, probe);
}

/* Two profilers would keep a dropped program loaded for each other, unless both let go at once. */
static bool is_time_to_let_go(__u64 now_ns)
{
	return now_ns / POLL_PERIOD_NS % 8 < 2;
}

static int poll_watch(struct watch *watch, __u64 now_ns, long hold_below)
{
	__u64 runs = watch->latest.runs;
	bool held = watch->fd >= 0;
	int err;

	if (watch->gone || watch->target->error)
		return 0;
	if (held)
		read_totals(watch->fd, &watch->latest);
	fd_close(&watch->fd);
	watch->fd = prog_open(target_prog(watch->target));
	err = watch->fd < 0 ? watch->fd : held ? 0 : read_totals(watch->fd, &watch->latest);
	watch->gone = err == -ENOENT;
	watch->ended_unseen = watch->gone && !held;
	if (err || watch->fd >= hold_below ||
	    (now_ns && watch->latest.runs == runs && is_time_to_let_go(now_ns)))
		fd_close(&watch->fd);
	if (err && !watch->gone)
		return log_err(err, "cannot read the statistics of %s: %s", watch->target->name,
			       strerror(-err));
	return 0;
}

static int poll_all(struct stats_probe *probe, bool may_let_go)
{
	/* Half of the descriptors are left to those who need them more. */
	long hold_below = sysconf(_SC_OPEN_MAX) / 2;

	probe->polled_ns = clock_now_ns();
	vec_for(watch, &probe->watches) {
		int err = poll_watch(watch, may_let_go ? probe->polled_ns : 0, hold_below);

		if (err)
			return err;
	}
	return 0;
}

static void look_for_tracers(struct stats_probe *probe)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();

	vec_for(link, prog_survey_links(survey)) {
		vec_for(watch, &probe->watches)
			watch->traced |= prog_link_traces(link, watch->target, true);
	}
}

static int stats_start(struct probe *base)
{
	struct stats_probe *probe = stats_probe_of(base);
	__u64 whole_after_ns = probe->stats->whole_after_ns;
	int err = poll_all(probe, false);

	vec_for(watch, &probe->watches) {
		if (!whole_after_ns || target_prog(watch->target)->loaded_ns < whole_after_ns)
			watch->first = watch->latest;
	}
	look_for_tracers(probe);
	return err;
}

static int stats_service(struct probe *base)
{
	struct stats_probe *probe = stats_probe_of(base);

	if (probe->stopped || clock_now_ns() - probe->polled_ns < POLL_PERIOD_NS)
		return 0;
	return poll_all(probe, true);
}

static bool stats_finished(const struct probe *base)
{
	vec_for(watch, &stats_probe_of(base)->watches) {
		if (!watch->gone)
			return false;
	}
	return true;
}

static void stats_stop(struct probe *base)
{
	struct stats_probe *probe = stats_probe_of(base);

	poll_all(probe, false);
	look_for_tracers(probe);
	probe->stopped = true;
	vec_for(watch, &probe->watches)
		fd_close(&watch->fd);
}

static void add_notes(const struct watch *watch, struct series *series)
{
	__u64 skipped = watch->latest.skipped - watch->first.skipped;

	if (watch->why)
		notes_add(&series->notes, NOTE_FALLBACK, "measured by stats: %s", watch->why);
	if (watch->gone)
		notes_add(&series->notes, NOTE_UNLOADED, "it was unloaded during the run%s",
			  watch->ended_unseen ? "; the runs of its last second may be missing"
					      : "");
	if (watch->traced)
		notes_add(&series->notes, NOTE_DISTURBED, PROG_TRACED_NOTE);
	if (skipped)
		notes_add(
			&series->notes, NOTE_SKIPPED,
			"the kernel skipped runs of it that would have nested; they are not counted");
	if (target_prog(watch->target)->type != BPF_PROG_TYPE_EXT)
		return;
	series->error = xstrdup("the kernel keeps no statistics for an freplace program");
	notes_add(
		&series->notes, NOTE_BILLED_TO_CALLER,
		"its runs and time are in those of the program that it extends; only fentry tells them apart");
}

static void add_series(const struct stats_probe *probe, const struct watch *watch,
		       struct snapshot *snapshot)
{
	const struct metric_set *metrics = &probe->config->metrics;
	struct series *series = snapshot_add(snapshot, watch->target, "stats");

	series->run_cnt = watch->latest.runs - watch->first.runs;
	add_notes(watch, series);
	for (const struct metric *metric = metrics->items; metric < metrics->items + metrics->count;
	     metric++) {
		bool possible = metric->source == METRIC_TIME || metric->source == METRIC_RUNS;
		struct reading *reading =
			possible || !metrics->defaulted ? series_add(series, metric) : NULL;

		if (reading && !possible)
			reading->error =
				xstrdup("stats gives only runs and time; this needs fentry");
		if (!reading || metric->source != METRIC_TIME)
			continue;
		reading->tally.count = series->run_cnt;
		reading->tally.sum = watch->latest.time_ns - watch->first.time_ns;
		reading->overhead = probe->overhead;
	}
}

static int stats_read(struct probe *base, struct snapshot *snapshot)
{
	struct stats_probe *probe = stats_probe_of(base);
	int err = probe->stopped ? 0 : poll_all(probe, true);

	vec_for(watch, &probe->watches)
		add_series(probe, watch, snapshot);
	return err;
}

static void stats_probe_free(struct probe *base)
{
	struct stats_probe *probe = stats_probe_of(base);

	vec_for(watch, &probe->watches) {
		fd_close(&watch->fd);
		free(watch->why);
	}
	vec_free(&probe->watches);
	stats_free(probe->stats);
	free(probe);
}

int stats_probe_open(struct stats *stats, struct probe_config *config,
		     struct target *const *targets, size_t count, const char *const *why,
		     struct probes *probes)
{
	static const struct probe_ops ops = {
		.read = stats_read,
		.start = stats_start,
		.service = stats_service,
		.finished = stats_finished,
		.stop = stats_stop,
		.free = stats_probe_free,
	};
	struct stats_probe *probe = xcalloc(1, sizeof(*probe));

	probe->probe = (struct probe){ .ops = &ops, .fd = -1 };
	probe->stats = stats_share(stats);
	probe->config = config;
	*vec_push(probes) = &probe->probe;
	for (size_t i = 0; i < count; i++)
		*vec_push(&probe->watches) = (struct watch){
			.target = targets[i],
			.why = why ? xstrdup(why[i]) : NULL,
			.fd = -1,
		};
	if (metric_set_counts_only(&config->metrics))
		return 0;
	metric_set_ensure(&config->metrics, "time");
	return config->raw ? 0 : stats_calibration(stats, &probe->overhead);
}
