// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "scene.h"

#include "base/clock.h"
#include "format/format.h"
#include "unit.h"

struct series *scene_add(struct scene *scene, const char *name)
{
	static const char *const metrics[] = { "instructions", "cycles" };
	struct target *target = targets_add(&scene->targets, &prog_kind, name);
	struct series *series = snapshot_add(&scene->snapshot, target, "fentry");

	target->id = 7 + target->index;
	target->type = xstrdup("xdp");
	target->attach_info = target->detail = xcalloc(1, sizeof(struct attach_info));
	target->detail_free = attach_info_free;
	scene->snapshot.elapsed_ns = 10 * NS_PER_S;
	scene->snapshot.taken_ns = 86400 * NS_PER_S + 5 * NS_PER_MS;
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		int index = metric_set_ensure(&scene->metrics, metrics[i]);

		series_add(series, &scene->metrics.items[index])->overhead = (struct calibration){
			.done = true, .per_run = SCENE_PROBE_COST, .spread = 1
		};
	}
	return series;
}

void scene_run(struct series *series, __u64 runs, __u64 instructions)
{
	__u64 cost = instructions;

	series->run_cnt += runs;
	vec_for(reading, &series->readings) {
		AUTO(tally_clear)
		struct tally tally = {
			.count = runs,
			.sum = runs * (cost + SCENE_PROBE_COST),
			.min = cost,
			.max = cost,
		};

		tally_add_bucket(&tally, hist_bucket(cost), runs);
		tally_merge(&reading->tally, &tally);
		cost *= 2;
	}
}

struct report *scene_report(struct scene *scene, const struct snapshot *before)
{
	static const struct machine machine = { "edge1", "6.12.9", "aarch64", "Cortex-A57", 0 };

	report_freep(&scene->report);
	scene->report = report_between(before, &scene->snapshot, &scene->view, &machine);
	return scene->report;
}

char *scene_print(struct scene *scene, enum format_id format, bool terminal)
{
	char *text = NULL;
	size_t size;
	struct output output = { .file = open_memstream(&text, &size), .terminal = terminal };
	struct printer printer = { .output = &output, .format = format };

	assert_int_equal(printer_write(&printer, scene_report(scene, NULL)), 0);
	fclose(output.file);
	return text;
}

void scene_clear(struct scene *scene)
{
	report_freep(&scene->report);
	snapshot_clear(&scene->snapshot);
	targets_clear(&scene->targets);
}
