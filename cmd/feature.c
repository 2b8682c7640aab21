// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `feature`: each thing that bpfprof relies on, tried. */
#include <errno.h>

#include "commands.h"
#include "format/format.h"
#include "format/table.h"
#include "host/caps.h"
#include "perf/counters.h"
#include "perf/liveness.h"
#include "method/uprobe/attach/kernel_link.h"
#include "method/fentry/try.h"
#include "method/kernel/kernel.h"
#include "method/patch/inject/inject.h"
#include "method/patch/ticks.h"
#include "method/stats.h"
#include "method/sample/sampler.h"

#include <bpf/bpf.h>

static char *try_prog_ids(void)
{
	__u32 id;

	if (!bpf_prog_get_next_id(0, &id) || errno == ENOENT)
		return NULL;
	return xasprintf(
		"the kernel does not list programs (%m); run outside any user namespace, or select by 'pinned'");
}

static char *try_metric(const char *name, char *(*try)(struct metric *metric))
{
	struct metric_set set = {};

	metric_set_ensure(&set, name);
	metrics_put_to_test(&set, MODE_KERNEL);
	return try(set.items);
}

static char *try_counting(struct metric *metric)
{
	return counter_try(metric, MODE_KERNEL);
}

static char *try_pmu(void)
{
	return try_metric("cycles", try_counting);
}

static char *try_sample(void)
{
	return try_metric("time", sampler_try_metric);
}

static char *try_uprobe_multi(void)
{
	int err = uprobe_try_multi();

	if (!err)
		return NULL;
	return xasprintf("the kernel refuses them (%s); they need " UPROBE_MULTI_SINCE,
			 strerror(-err));
}

static char *try_uprobe(void)
{
	const char *refusal = uprobe_kernel_refusal();
	int err = refusal ? 0 : uprobe_try_classic();

	if (!err)
		return xstrdup(refusal);
	return xasprintf(
		"the kernel refuses them (%s); it needs CONFIG_UPROBE_EVENTS, and a policy that allows perf_event_open",
		strerror(-err));
}

/* The child is held before its exec, and ends without it. */
static char *try_patch(void)
{
	const char *refusal = ticks_machine_refusal(true);
	AUTO(child_freep) struct child *child = NULL;

	if (refusal)
		return xstrdup(refusal);
	if (child_spawn((char *const[]){ "/proc/self/exe", NULL }, false, &child))
		return xstrdup(log_last_error());
	return injector_refusal(0, child);
}

#define NEED_TRACING (NEED_BPF | NEED_PERFMON)

static const struct feature {
	const char *name;
	const char *summary;
	unsigned int needs;
	char *(*try)(void); /* NULL if it works, else the cause and the remedy */
} features[] = {
	{ "prog_ids", "finding loaded programs", NEED_SYS_ADMIN, try_prog_ids },
	{ "fentry", "probes around a BPF program", NEED_TRACING, fentry_try },
	{ "read_value", "reading a counter with its running time", NEED_TRACING,
	  fentry_try_read_value },
	{ "stats", "the kernel's run-time statistics", NEED_SYS_ADMIN, stats_try },
	{ "sample", "sampling kernel stacks", NEED_SYS_ADMIN | NEED_SYSLOG, try_sample },
	{ "pmu", "hardware counters", NEED_PERFMON, try_pmu },
	{ "uprobe_multi", "uprobes on many functions at once", NEED_TRACING, try_uprobe_multi },
	{ "uprobe", "classic uprobes", NEED_SYS_ADMIN, try_uprobe },
	{ "kernel_fentry", "probes around a kernel function", NEED_TRACING, kernel_method_try },
	{ "patch", "probes without a trap", 0, try_patch },
};

static char *try_feature(const struct feature *feature)
{
	AUTO_FREE char *missing = caps_missing(feature->needs);

	return missing ? xasprintf("it needs %s; run as root", missing) : feature->try();
}

struct feature_row {
	struct feature feature;
	bool available;
	char *reason;
};

static const struct field fields[] = {
	{ "feature", AT(feature_row, feature.name) },
	{ "available", AT(feature_row, available) },
	{ "description", AT(feature_row, feature.summary) },
	{ "reason", AT(feature_row, reason) },
	{},
};

static void list_rows(const void *reasons, const struct row_writer *writer)
{
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		char *reason = ((char *const *)reasons)[i];

		row_put(writer, &(struct feature_row){ features[i], !reason, reason });
	}
}

static void write_text(const struct printer *printer, const void *reasons)
{
	struct table table = { .headless = true };

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		const char *reason = ((char *const *)reasons)[i];

		table_left(&table, "%s", features[i].name);
		table_left(&table, "%s", reason ? "no" : "yes");
		table_left(&table, "%s%s%s", features[i].summary, reason ? ": " : "", reason ?: "");
		table_end_line(&table);
	}
	table_print(&table, printer->output);
	fputs("\n'bpfprof selftest' checks that what is allowed also gives right figures.\n",
	      printer->output->file);
}

const struct row_kind feature_rows = { fields, list_rows, .write_text = write_text };

int cmd_feature(const struct args *args, struct output *output)
{
	char *reasons[ARRAY_SIZE(features)];
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		reasons[i] = try_feature(&features[i]);
	err = printer_put_once(args, output, &feature_rows, reasons);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		free(reasons[i]);
	return err;
}
