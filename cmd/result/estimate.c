// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/estimate.h"

#include <math.h>

#include "base/vec.h"

/* Welford's update, which loses no digits where the values are large and nearly equal. */
void estimate_add(struct estimate *estimate, double value)
{
	double distance = value - estimate->mean;

	estimate->mean += distance / (double)++estimate->count;
	estimate->squares += distance * (value - estimate->mean);
}

double estimate_deviation(const struct estimate *estimate)
{
	return estimate->count < 2 ? NAN : sqrt(estimate->squares / (double)(estimate->count - 1));
}

double estimate_half_width(const struct estimate *estimate)
{
	double count = (double)estimate->count;

	if (estimate->count < 2)
		return NAN;
	return student_t95(count - 1) * estimate_deviation(estimate) / sqrt(count);
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Tukey and McLaughlin's: the variance is that of all values, with those trimmed moved inwards. */
double trimmed_half_width(double *values, size_t count, size_t trimmed)
{
	struct estimate winsorized = {};
	double kept = (double)(count - 2 * trimmed);

	if (kept < 2)
		return NAN;
	qsort(values, count, sizeof(*values), compare_values);
	for (size_t i = 0; i < count; i++)
		estimate_add(&winsorized,
			     fmin(fmax(values[i], values[trimmed]), values[count - 1 - trimmed]));
	return student_t95(kept - 1) * sqrt(winsorized.squares / (kept * (kept - 1)));
}

double student_t95(double freedom)
{
	static const double few[] = { 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365 };
	size_t known = ARRAY_SIZE(few);

	if (freedom <= (double)known)
		return few[(size_t)fmax(freedom, 1) - 1];
	/* Fisher's expansion around the normal quantile. */
	return Z_95 + (2.3723 + (2.8225 + 2.5558 / freedom) / freedom) / freedom;
}

double faded_mean(double mean, double value, double passed_ns, double fade_ns)
{
	return mean + (value - mean) * (1 - exp(-passed_ns / fade_ns));
}
