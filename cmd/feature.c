// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `feature`: each thing that bpfprof relies on, tried. */
#include <errno.h>

#include "commands.h"
#include "format/json.h"
#include "format/table.h"
#include "host/caps.h"
#include "perf/counters.h"
#include "method/uprobe/attach/kernel_link.h"
#include "engine/prog.h"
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

static char *try_metric(const char *name, char *(*try)(const struct metric *metric))
{
	struct metric_set set = {};

	return try(&set.items[metric_set_ensure(&set, name)]);
}

static char *try_counting(const struct metric *metric)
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
	return xasprintf(
		"the kernel refuses them (%s); they need Linux 6.10, or 6.6.35 and later in that series",
		strerror(-err));
}

static char *try_uprobe(void)
{
	int err = uprobe_try_classic();

	if (!err)
		return NULL;
	return xasprintf(
		"the kernel refuses them (%s); it needs CONFIG_UPROBE_EVENTS, and a policy that allows perf_event_open",
		strerror(-err));
}

#define NEED_TRACING (NEED_BPF | NEED_PERFMON)

static const struct feature {
	const char *name;
	const char *summary;
	unsigned int needs;
	char *(*try)(void); /* NULL if it works, else the cause and the remedy */
} features[] = {
	{ "prog_ids", "finding loaded programs", NEED_SYS_ADMIN, try_prog_ids },
	{ "fentry", "probes around a BPF program", NEED_TRACING, prog_try_fentry },
	{ "read_value", "reading a counter with its running time", NEED_TRACING,
	  prog_try_read_value },
	{ "stats", "the kernel's run-time statistics", NEED_SYS_ADMIN, prog_try_stats },
	{ "sample", "sampling kernel stacks", NEED_SYS_ADMIN | NEED_SYSLOG, try_sample },
	{ "pmu", "hardware counters", NEED_PERFMON, try_pmu },
	{ "uprobe_multi", "uprobes on many functions at once", NEED_TRACING, try_uprobe_multi },
	{ "uprobe", "classic uprobes", NEED_SYS_ADMIN, try_uprobe },
};

static char *try_feature(const struct feature *feature)
{
	AUTO_FREE char *missing = caps_missing(feature->needs);

	return missing ? xasprintf("it needs %s; run as root", missing) : feature->try();
}

int cmd_feature(const struct args *args, struct output *output)
{
	AUTO_JSON struct json_object *list = jv_array();
	struct table table = { .headless = true };

	for (const struct feature *feature = features; feature < features + ARRAY_SIZE(features);
	     feature++) {
		AUTO_FREE char *reason = try_feature(feature);
		struct json_object *object = jv_append(list, jv_object());

		jv_set(object, "feature", jv_text(feature->name));
		jv_set(object, "available", jv_bool(!reason));
		jv_set(object, "description", jv_text(feature->summary));
		jv_set(object, "reason", jv_text(reason));
		if (args->format != FORMAT_TEXT)
			continue;
		table_left(&table, "%s", feature->name);
		table_left(&table, "%s", reason ? "no" : "yes");
		table_left(&table, "%s%s%s", feature->summary, reason ? ": " : "", reason ?: "");
		table_end_line(&table);
	}
	if (args->format == FORMAT_TEXT)
		table_print(&table, output);
	else
		jv_print_list(args, output, list);
	return STATUS_OK;
}
