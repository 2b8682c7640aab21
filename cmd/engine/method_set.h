/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The methods that are at work on some targets: at most one instance of each. */
#pragma once

#include "engine/choice.h"

/* A target that no method measures still gets its rows, with the reason. */
struct refusal {
	const struct target *target;
	char *why;
};

/* It begins with `config` and `epoll_fd`, and all else zero. */
struct method_set {
	struct method_config *config;
	int epoll_fd; /* gets the methods' descriptors; borrowed */
	VEC(struct method *) methods; /* in the order of their opening */
	VEC(struct refusal) refusals;
	const struct method_ops *only; /* the method for every target, where there is no choice */
	struct chooser chooser;
	struct notes said; /* the steps down that were reported */
	__u64 started_ns;
	__u64 stopped_ns;
};

/*
 * Chooses a method for each target and attaches it. In a set that has started, they count at once.
 * Fails if none can be measured, or under --strict; the targets are then in the set as refused.
 */
int method_set_add(struct method_set *set, struct target *const *targets, size_t count);
void method_set_remove(struct method_set *set, const struct target *target);
/* The set's instance of a method, which is opened if there is none. */
int method_set_open(struct method_set *set, const struct method_ops *ops, struct method **out);

/* These call each method in turn. */
int method_set_start(struct method_set *set);
int method_set_service(struct method_set *set);
bool method_set_finished(const struct method_set *set);
void method_set_stop(struct method_set *set);
/* One that has only its times, for the next function to add the series to. */
struct snapshot method_set_new_snapshot(const struct method_set *set);
int method_set_read(struct method_set *set, struct snapshot *snapshot);
/* Opens the method for `auto`, unless it says `why` not, which the caller frees. */
int method_set_try_first(struct method_set *set, const struct method_ops *ops,
			 const struct targets *targets, char **why);
void method_set_clear(struct method_set *set);

__u64 method_set_elapsed_ns(const struct method_set *set);
