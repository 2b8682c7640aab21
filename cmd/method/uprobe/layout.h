/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the plans of functions to the instructions that get a probe, one each. No I/O. */
#pragma once

#include "target/func/func.h"
#include "uprobe_abi.h"

enum pairing {
	PAIR_LEFT_OUT,
	PAIR_NONE, /* calls are counted at the entry */
	PAIR_SITES, /* probes on its exits */
	PAIR_RETURN, /* the kernel's return probe */
};

/* A function, and what is done with it. */
struct subject {
	const struct target *target; /* NULL for those of calibration */
	const struct func_plan *plan;
	enum pairing pairing;
	char *error; /* why it is left out, if its target does not say */
	char *count_only; /* why it is only counted, if its plan does not say */
	double cost_ns; /* of the hits on its probes, as last counted */
};

/* Points that are neighbours in the layout, and lie in one file. */
struct stretch {
	const struct binary *binary;
	size_t first;
	size_t count;
};

struct stretches {
	struct stretch *items;
	size_t count;
	size_t room;
};

struct layout {
	VEC(struct point) points;
	VEC(__u64) offsets; /* of each point, in its file */
};

/* Leaves it out, or only counts its calls. Both take `why`, and keep the first reason given. */
void subject_leave_out(struct subject *subject, char *why);
void subject_count_only(struct subject *subject, char *why);
/* Whether its first probed instruction ends the call, so that one hit serves both ends. */
bool subject_is_instant(const struct subject *subject);
/* The kinds of toll that its entry costs, and that falls into its own readings. */
unsigned int subject_toll(const struct subject *subject);
unsigned int subject_window(const struct subject *subject);

/*
 * Appends the points of subjects[first] to subjects[end - 1], and a stretch for each file. A point
 * names a subject by its index. Of two subjects with one entry, the second is left out.
 */
void layout_add(struct layout *layout, struct subject *subjects, size_t first, size_t end,
		struct stretches *stretches);
void layout_clear(struct layout *layout);
