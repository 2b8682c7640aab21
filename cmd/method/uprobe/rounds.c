// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/rounds.h"

#include <bpf/bpf.h>
#include <math.h>

#include "base/clock.h"
#include "method/baseline.h"
#include "uprobe.skel.h"

#define TIMED_CALLS 2

/* The readings of one call; NAN where it was lost. */
struct call_readings {
	double values[METRIC_SLOTS];
};

bool calibration_is_probed(const struct uprobes *uprobes, unsigned int calibration_func)
{
	return uprobes->funcs[uprobes->target_count + calibration_func].pairing != PAIR_LEFT_OUT;
}

/* The readings of the call that ended last. At first ours is the only thread that met a probe. */
static struct call_readings last_call(struct calibrator *calibrator)
{
	const struct bpf_map *threads = calibrator->uprobes->skel->maps.threads;
	AUTO_FREE struct outcome *outcomes = xcalloc(1, bpf_map__value_size(threads));
	struct call_readings readings;
	bool found;

	if (!calibrator->uprobes->own_task)
		bpf_map_get_next_key(bpf_map__fd(threads), NULL, &calibrator->uprobes->own_task);
	found = !bpf_map_lookup_elem(bpf_map__fd(threads), &calibrator->uprobes->own_task,
				     outcomes);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		bool measured = found && uprobes_reads(calibrator->uprobes, i) &&
				outcomes[i].loss == LOSS_NONE;

		readings.values[i] = measured ? (double)outcomes[i].raw : NAN;
	}
	return readings;
}

static void add_sample(struct samples *samples, double value)
{
	if (!isnan(value))
		*vec_push(samples) = value;
}

void calibrator_try(struct calibrator *calibrator, unsigned int hit_kind)
{
	struct trial *trial = &calibrator->trials[hit_kind];
	struct call_readings alone, with, without;
	__u64 start_ns = clock_now_ns();

	for (int i = 0; i < TIMED_CALLS; i++)
		calibration_call(hit_kind, true);
	add_sample(&trial->call_ns, (double)(clock_now_ns() - start_ns) / TIMED_CALLS);
	if (!calibrator->corrects)
		return;
	alone = last_call(calibrator);
	calibration_call_nested(hit_kind, true);
	with = last_call(calibrator);
	calibration_call_nested(hit_kind, false);
	without = last_call(calibrator);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		calibrator->ticked[i] |= without.values[i] != 0;
		add_sample(&trial->windows[i], alone.values[i]);
		add_sample(&trial->calls[i],
			   (with.values[i] - without.values[i]) / CALIBRATION_NESTED_CALLS);
	}
}

struct calibration samples_conclude(struct samples *samples)
{
	struct calibration result = {};

	if (samples->count)
		result = baseline_of(samples->items, samples->count);
	vec_free(samples);
	return result;
}

struct calibrator calibrator_new(struct uprobes *uprobes, size_t kind, struct hit_cost *costs)
{
	return (struct calibrator){ .uprobes = uprobes,
				    .corrects = calibration_is_probed(uprobes, CALIBRATION_CALLER),
				    .kind = kind,
				    .costs = costs };
}

void calibrator_round(struct calibrator *calibrator)
{
	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		if (calibration_is_probed(calibrator->uprobes, hit_kind))
			calibrator_try(calibrator, hit_kind);
	}
	calibrator->rounds++;
}

void calibrator_clear(struct calibrator *calibrator)
{
	for (struct trial *trial = calibrator->trials; trial < calibrator->trials + HIT_KINDS;
	     trial++) {
		for (size_t i = 0; i < METRIC_SLOTS; i++) {
			vec_free(&trial->windows[i]);
			vec_free(&trial->calls[i]);
		}
		vec_free(&trial->call_ns);
	}
	calibrator->rounds = 0;
}
