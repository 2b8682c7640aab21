// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/slices.h"

#include <math.h>

#include "base/file.h"
#include "method/kernel_fields.h"
#include "result/heavy_keys.h"

/* Past so many, only keys that win a vote get a slice. */
#define OPEN_KEYS 4096

/* As run_key() in bpf/common/keys.h, for a sample. */
static __s64 sample_key(enum dimension by, const struct sample *sample)
{
	if (by == BY_CGROUP)
		return (__s64)sample->cgroup ?: SLICE_OTHER;
	if (sample->pid < 0)
		return SLICE_OTHER;
	return by == BY_PROCESS ? sample->pid : sample->tid;
}

/* The name of a key that has just been seen for the first time, or NULL. The caller frees it. */
static char *sample_key_name(enum dimension by, __s64 key)
{
	char name[32];

	if (by != BY_CGROUP && !file_read_line(name, sizeof(name), "/proc/%lld/comm", key))
		return xstrdup(name);
	return NULL;
}

bool sample_slices_wanted(const struct method_config *config, enum dimension by)
{
	return config->by[by] && !dimensions[by].needs_runs;
}

bool sample_slices_of_code(const struct method_config *config)
{
	return config->by[BY_CALLEE] || config->by[BY_MAP];
}

void sample_slices_add_to(struct sample_slices *slices, enum dimension by, const struct slice *like,
			  const struct sample *sample)
{
	struct slice *slice = slices_get(&slices->recent[by], like->key);

	slice->name = slice->name ?: xstrdup(like->name);
	slice->type = like->type;
	slice->tallies[sample->metric].sum += sample->weight;
}

static bool is_reserved(__s64 key)
{
	return key == SLICE_OTHER || key == SLICE_SOFTIRQ;
}

static struct slice *slice_of(struct sample_slices *self, enum dimension by, __s64 key)
{
	struct slices *slices = &self->recent[by];
	struct slice *added;

	if (is_reserved(key) || slices_find(slices, key))
		return slices_get(slices, key);
	if (slices->count >= OPEN_KEYS) {
		if (!key_wins(&self->votes[by][(__u64)key % SAMPLE_VOTES], key, self->winners[by]))
			return slices_get(slices, SLICE_OTHER);
		self->winners[by]++;
	}
	added = slices_get(slices, key);
	added->name = sample_key_name(by, key);
	return added;
}

void sample_slices_add(struct sample_slices *slices, const struct method_config *config,
		       const struct sample *sample, size_t frame)
{
	/*
	 * The kernel cannot walk the stack from a program's first and last instructions. Those are
	 * hit in any context alike, so the previous sample's is a fair guess.
	 */
	if (sample->has_context) {
		slices->has_context = true;
		slices->in_interrupt = frame < sample->in_interrupt;
	}
	for_each_dimension(by) {
		bool of_task = dimension_rule(by).of_task;
		__s64 key;

		if (!sample_slices_wanted(config, by) || dimension_rule(by).of_code)
			continue;
		if (of_task && slices->in_interrupt)
			key = SLICE_SOFTIRQ;
		else
			key = of_task && !slices->has_context ? SLICE_OTHER
							      : sample_key(by, sample);
		slice_of(slices, by, key)->tallies[sample->metric].sum += sample->weight;
	}
}

void sample_slices_settle(struct sample_slices *slices, size_t metric, double scale)
{
	for_each_dimension(by) {
		vec_for(slice, &slices->recent[by]) {
			struct slice *settled = slices_get(&slices->settled[by], slice->key);

			settled->name = settled->name ?: xstrdup(slice->name);
			settled->type = slice->type;
			settled->tallies[metric].sum +=
				llround((double)slice->tallies[metric].sum * scale);
			slice->tallies[metric].sum = 0;
		}
	}
}

void sample_slices_read(const struct sample_slices *slices, const struct method_config *config,
			struct series *series)
{
	for_each_dimension(by) {
		series->by[by].sampled = sample_slices_wanted(config, by);
		vec_for(slice, &slices->settled[by]) {
			struct slice *copy = vec_push(&series->by[by]);

			copy->key = slice->key;
			copy->name = xstrdup(slice->name);
			copy->type = slice->type;
			for (size_t i = 0; i < series->readings.count; i++)
				copy->tallies[i] = slice->tallies[series->readings.items[i].metric -
								  config->metrics.items];
		}
		if (slices->winners[by])
			note_late_entries(series, by, slices->winners[by]);
		if (dimension_rule(by).of_task)
			task_note_namespace(series, by);
	}
}

void sample_slices_clear(struct sample_slices *slices)
{
	for_each_dimension(by) {
		slices_clear(&slices->recent[by]);
		slices_clear(&slices->settled[by]);
	}
}
