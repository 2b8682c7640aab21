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
struct probed_func {
	const struct target *target; /* NULL for those of calibration */
	const struct func_plan *plan;
	enum pairing pairing;
	/* For calibration: its entry is a POINT_IDLE, or a POINT_EMULATE_RET. */
	bool idle;
	bool emulated_rets;
	bool wants_count_point;
	__u32 counted_at; /* the point whose hits are its calls: its count point, or its entry */
	char *error; /* why it is left out, if its target does not say */
	char *count_only; /* why it is only counted, if its plan does not say */
	double cost_ns; /* of the hits on its probes, as last counted */
};

/* Points of one file that are attached together: neighbours in the layout, or else `picks`. */
struct point_range {
	const struct binary *binary;
	size_t first;
	size_t count;
	const __u32 *picks; /* borrowed: `count` indices in the layout; or NULL */
	__u8 generation;
	bool without_returns; /* no return probes, whatever the points ask for */
};

static inline size_t point_range_at(const struct point_range *range, size_t i)
{
	return range->picks ? range->picks[i] : range->first + i;
}

struct point_ranges {
	struct point_range *items;
	size_t count;
	size_t room;
};

struct point_extra {
	__u64 semaphore; /* of a USDT probe, or 0 */
	const struct arg_places *places; /* of an entry or a span's end, or NULL */
};

struct layout {
	VEC(struct point) points;
	VEC(__u64) offsets; /* of each point, in its file */
	VEC(struct point_extra) extras; /* likewise */
};

/* Leaves it out, or only counts its calls. Both take `why`, and keep the first reason given. */
void probed_func_leave_out(struct probed_func *func, char *why);
void probed_func_count_only(struct probed_func *func, char *why);
/* Whether its first probed instruction ends the call, so that one hit serves both ends. */
bool probed_func_is_instant(const struct probed_func *func);
/* The kind of hit at its entry, and the kind whose cost falls into its own readings. */
unsigned int probed_func_hit_kind(const struct probed_func *func);
unsigned int probed_func_window(const struct probed_func *func);

/*
 * Appends the points of funcs[first] to funcs[end - 1], and a range for each file. A point
 * names a function by its index. Of two with one entry, the second is left out.
 */
void layout_add(struct layout *layout, struct probed_func *funcs, size_t first, size_t end,
		struct point_ranges *ranges);
void layout_clear(struct layout *layout);
