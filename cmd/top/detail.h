/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One program and its subprograms, measured by the best method that works for them. */
#pragma once

#include "engine/engine.h"

struct detail {
	struct method_config config;
	struct targets targets;
	struct method_set methods;
	struct snapshot start; /* where the figures begin */
	struct snapshot previous;
	struct report *report; /* since `start`; NULL after a failure */
	char *error;
	bool attached; /* its probes run inside the time that the kernel bills to the program */
	bool has_stages; /* it makes tail calls, or they reach it */
	double latest_cost; /* ns a run in the latest interval, or NAN */
};

/*
 * A failure is in `error`. Whatever is logged is meant to be silenced. Breakpoints would be in the
 * readings of probes, so it has either the stages of a chain, or with `whole` single runs.
 */
struct detail *detail_open(struct engine *engine, __u32 id, bool whole);
void detail_service(struct detail *detail);
void detail_update(struct detail *detail);
/* Begins the figures anew. */
void detail_restart(struct detail *detail);
void detail_free(struct detail *detail);
DEFINE_CLEANUP(struct detail *, detail_free)
