/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Means and their confidence intervals. */
#pragma once

#include <stddef.h>

#define Z_95 1.96

/* Independent values of one quantity. All zeroes is none yet. */
struct estimate {
	size_t count;
	double mean;
	double squares; /* of the distances from the mean */
};

void estimate_add(struct estimate *estimate, double value);
/* The standard deviation of a value. NAN with fewer than two. */
double estimate_deviation(const struct estimate *estimate);
/* Half the width of the mean's 95% confidence interval. NAN with fewer than two values. */
double estimate_half_width(const struct estimate *estimate);
/* The same for the mean without the `trimmed` lowest and highest values. It sorts them. */
double trimmed_half_width(double *values, size_t count, size_t trimmed);

/* Student's t for a two-sided 95% interval, with at least 1 degree of `freedom`. */
double student_t95(double freedom);

/* Updates a mean in which the past fades, by 1/e in `fade_ns`, with what held for `passed_ns`. */
double faded_mean(double mean, double value, double passed_ns, double fade_ns);
