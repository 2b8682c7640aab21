// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/baseline.h"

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
