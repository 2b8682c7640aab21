// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/estimate.h"

#include <math.h>

#include "base/mem.h"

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
