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
