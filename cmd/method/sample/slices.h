/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Breakdowns from samples: each key gets the weight of the samples that have it. */
#pragma once

#include "key_votes.h"
#include "method/sample/sampler.h"

#define SAMPLE_VOTES 16

struct sample_slices {
	struct slices recent[DIMENSION_COUNT]; /* since the last settling, not yet scaled */
	struct slices settled[DIMENSION_COUNT];
	struct key_vote votes[DIMENSION_COUNT][SAMPLE_VOTES];
	unsigned int winners[DIMENSION_COUNT];
	/* As the latest sample had them whose stack showed what called the target. */
	bool has_context;
	bool in_interrupt;
};

/* Whether samples can give that breakdown, and `config` asks for it. */
bool sample_slices_wanted(const struct method_config *config, enum dimension by);
/* Whether it asks for one that nothing but samples can give. */
bool sample_slices_of_code(const struct method_config *config);
/* Adds a sample to the slice that has, or gets, the key, name and type of `like`. */
void sample_slices_add_to(struct sample_slices *slices, enum dimension by, const struct slice *like,
			  const struct sample *sample);
/* Adds it to the other breakdowns of the target whose code is in sample->frames[frame]. */
void sample_slices_add(struct sample_slices *slices, const struct method_config *config,
		       const struct sample *sample, size_t frame);
void sample_slices_settle(struct sample_slices *slices, size_t metric, double scale);
/* Fills in the breakdowns of a series that has its readings. */
void sample_slices_read(const struct sample_slices *slices, const struct method_config *config,
			struct series *series);
void sample_slices_clear(struct sample_slices *slices);
