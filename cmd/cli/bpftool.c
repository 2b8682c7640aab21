// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The grammar of `bpftool prog profile PROG [duration SECONDS] METRIC...`, in which any prefix
 * stands for the first word that it begins, and numbers are written as in C.
 */
#include <stdint.h>

#include "cli/parse.h"
#include "cli/value.h"
#include "base/clock.h"

#define BPFTOOL_METRICS 6

static bool abbreviates(const char *word, const char *whole)
{
	return *word && !strncmp(word, whole, strlen(word));
}

static bool read_selector(const char *word, const char *value, struct prog_selector *selector)
{
	enum selector_kind kind = SELECT_ID;
	__u64 id = 0;

	while (!abbreviates(word, keywords[kind].word)) {
		if (kind++ == SELECT_PINNED)
			return false;
	}
	if (kind == SELECT_ID && !value_number(value, 0, UINT32_MAX, &id))
		return false;
	*selector = (struct prog_selector){ .kind = kind, .text = value, .id = id };
	return kind == SELECT_TAG ? value_tag(value, selector->tag) : *value != '\0';
}

static bool read_metric(const char *word, struct metric_set *metrics)
{
	for (size_t i = 0; i < BPFTOOL_METRICS; i++) {
		if (abbreviates(word, metric_defs[i].name)) {
			metric_set_ensure(metrics, metric_defs[i].name);
			return true;
		}
	}
	return false;
}

bool bpftool_parse(const struct words *words, struct args *args)
{
	const char *const *word = words->items;
	struct prog_selector selector;
	struct metric_set metrics = {};
	__u64 duration_ns = 0;
	size_t next = 4;

	/* To bpftool, "prog p" is "prog pin". */
	if (words->count <= next || !abbreviates(word[0], "prog") ||
	    !abbreviates(word[1], "profile") || !word[1][1] ||
	    !read_selector(word[2], word[3], &selector))
		return false;
	if (abbreviates(word[next], "duration")) {
		__u64 seconds;

		if (words->count <= next + 2 ||
		    !value_number(word[next + 1], 0, UINT32_MAX, &seconds))
			return false;
		/* With `duration 0`, bpftool ends at once. */
		duration_ns = seconds * NS_PER_S ?: 1;
		next += 2;
	}
	for (; next < words->count; next++) {
		if (!read_metric(word[next], &metrics))
			return false;
	}
	args->command = CMD_PROG_PROFILE;
	args->metrics = metrics;
	args->duration_ns = duration_ns;
	*vec_push(&args->progs) = selector;
	return true;
}
