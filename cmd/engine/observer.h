/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whatever takes part in a run and is no way of measuring. A command opens the observers that it
 * needs before it attaches, and the engine calls them in that order. They are in cmd/observer.
 */
#pragma once

#include "result/snapshot.h"

struct engine;

/* The first member of an observer's own state. */
struct observer {
	const struct observer_ops *ops;
	struct engine *engine;
};

/* Every function is optional. */
struct observer_ops {
	size_t size; /* of its state, which begins all zero */
	/* The engine has new targets, or is about to wait for some. They have no method yet. */
	int (*targets_added)(struct observer *observer);
	/* The methods are about to begin counting. */
	int (*start)(struct observer *observer);
	/* They have begun: at the start, and again for targets that have come since. */
	int (*started)(struct observer *observer);
	/* Called after each wake-up of the loop. */
	int (*service)(struct observer *observer);
	int (*stop)(struct observer *observer);
	/* A snapshot has only its times. Series that are added now are scaled with the methods'. */
	int (*read)(struct observer *observer, struct snapshot *snapshot);
	/* It has all its series. */
	int (*complete)(struct observer *observer, struct snapshot *snapshot);
	/* The methods have been cleared. */
	void (*clear)(struct observer *observer);
};

struct observers {
	struct observer **items;
	size_t count;
	size_t room;
};

/* Calls an operation of every observer that has it, and gives the first error. */
#define observers_call(observers, op, ...)                                                     \
	({                                                                                     \
		int first_err = 0;                                                             \
                                                                                               \
		vec_for(each, observers) {                                                     \
			int op_err =                                                           \
				(*each)->ops->op ? (*each)->ops->op(*each, ##__VA_ARGS__) : 0; \
                                                                                               \
			first_err = first_err ?: op_err;                                       \
		}                                                                              \
		first_err;                                                                     \
	})
