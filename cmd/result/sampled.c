// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/sampled.h"

#include <math.h>

#include "result/estimate.h"

/* A total is given only where the stacks that were cut short leave its share this certain. */
#define MAX_UNKNOWN_SHARE 0.05

static struct sample_sum sum_between(struct sample_sum before, struct sample_sum now)
{
	return (struct sample_sum){ now.value - before.value,
				    .samples = now.samples - before.samples };
}

/* The number of samples is Poisson, so its square root has a deviation of 1/2. */
static struct sampled_time time_of(struct sample_sum sum, __u64 unknown_ns, struct sample_sum all)
{
	struct sample_sum like = sum.samples ? sum : all;
	double period_ns = (double)like.value / (double)like.samples;
	double count = (double)sum.samples;

	return (struct sampled_time){
		.known = true,
		.value = sum.value,
		.share = (double)sum.value / (double)all.value,
		.ci95 = { round(period_ns * pow(fmax(sqrt(count) - Z_95 / 2, 0), 2)),
			  round(period_ns * pow(sqrt(count + 1) + Z_95 / 2, 2)) +
				  (double)unknown_ns },
	};
}

void row_add_sampled(struct row *row, const struct func_time *before, const struct func_time *now)
{
	struct sample_sum self = sum_between(before->self, now->self);
	struct sample_sum total = sum_between(before->total, now->total);
	struct sample_sum all = sum_between(before->all, now->all);
	__u64 unknown_ns = now->unknown.value - before->unknown.value;
	double unknown_share = all.value ? (double)unknown_ns / (double)all.value : 0;
	struct row_sampled *sampled = &row->sampled;

	row->has_self_total = !sampled->is_all || all.samples;
	row->self_total = self.value;
	row->has_self = row->has_runs && row->run_cnt;
	row->self_mean = row->has_self ? (double)row->self_total / (double)row->run_cnt : 0;
	sampled->known = all.samples;
	sampled->all = all.value;
	if (sampled->known) {
		sampled->self = time_of(self, 0, all);
		sampled->total = time_of(total, unknown_ns, all);
		sampled->total.known = total.samples && unknown_share <= MAX_UNKNOWN_SHARE;
	}
	if (!sampled->is_all)
		return;
	row->has_samples = true;
	row->samples = total.samples;
	row->has_value = row->has_raw = sampled->total.known;
	row->value = row->value_raw = row->has_value ? total.value : 0;
	if (unknown_share > MAX_UNKNOWN_SHARE)
		row->error = xstrdup(
			"too many stacks were cut short, by a depth over 64 KiB, an untouched page or code without unwind rules; leave out 'method sample' to time its calls");
	else if (!total.samples)
		row->error = xstrdup("no sample fell in it; run for longer");
}
