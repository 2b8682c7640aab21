// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/baseline.h"

#include <math.h>

#include "base/clock.h"

#define WARM_UP_RUNS 32
#define READINGS 200
#define MIN_READINGS 10
/* Long enough for every multiplexed group to get a turn. */
#define PATIENCE_NS (100 * NS_PER_MS)

struct column {
	double values[READINGS];
	size_t count;
};

static int compare_readings(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

struct calibration baseline_of(double *readings, size_t count)
{
	size_t quarter = count / 4;
	double sum = 0;

	qsort(readings, count, sizeof(*readings), compare_readings);
	for (size_t i = quarter; i < count - quarter; i++)
		sum += readings[i];
	return (struct calibration){
		.done = true,
		.per_run = sum / (double)(count - 2 * quarter),
		.spread = readings[count - 1 - count / 10] - readings[count / 10],
	};
}

/* Returns whether there are enough of all that are awaited. */
static bool keep_readings(const struct baseline_trial *trial, const double *readings,
			  struct column *columns)
{
	bool enough = true;

	for (size_t i = 0; i < trial->count; i++) {
		if (!isnan(readings[i]) && columns[i].count < READINGS)
			columns[i].values[columns[i].count++] = readings[i];
		enough &= columns[i].count == READINGS || !(trial->awaited >> i & 1);
	}
	return enough;
}

int baselines_measure(const struct baseline_trial *trial, struct calibration *results)
{
	AUTO_FREE struct column *columns = xcalloc(trial->count, sizeof(*columns));
	AUTO_FREE double *readings = xcalloc(trial->count, sizeof(*readings));
	__u64 deadline_ns = 0;

	for (size_t run = 0;; run++) {
		int err;

		for (size_t i = 0; i < trial->count; i++)
			readings[i] = NAN;
		err = trial->run(trial->context, readings);
		if (err)
			return err;
		if (run >= WARM_UP_RUNS && keep_readings(trial, readings, columns))
			break;
		if (run < WARM_UP_RUNS + READINGS)
			continue;
		trial->take_turns(trial->context);
		deadline_ns =
			deadline_ns ?: clock_now_ns() + PATIENCE_NS + METRIC_MAX * trial->turn_ns;
		if (clock_now_ns() > deadline_ns)
			break;
	}
	for (size_t i = 0; i < trial->count; i++) {
		if (columns[i].count >= MIN_READINGS)
			results[i] = baseline_of(columns[i].values, columns[i].count);
	}
	return 0;
}

double steady_reading_of(double *readings, size_t count, double jitter)
{
	size_t first = 0;
	size_t end;
	double sum = 0;

	qsort(readings, count, sizeof(*readings), compare_readings);
	while (first < count / 2 && readings[first + 1] - readings[first] > jitter)
		first++;
	for (end = first; end < count && readings[end] - readings[first] <= jitter; end++)
		sum += readings[end];
	return sum / (double)(end - first);
}
