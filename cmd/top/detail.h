/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One program and its subprograms, measured by the best method that works for them. */
#pragma once

#include "engine/prog.h"
#include "result/report.h"

struct detail {
	struct probe_config config;
	struct targets targets;
	struct probes probes;
	struct snapshot start; /* where the figures begin */
	struct snapshot previous;
	struct report *report; /* since `start`; NULL after a failure */
	char *error;
	bool attached; /* its probes run inside the time that the kernel bills to the program */
	double latest_cost; /* ns a run in the latest interval, or NAN */
};

/* A failure is in `error`. Whatever is logged is meant to be silenced. */
struct detail *detail_open(const struct args *args, struct prog_methods *methods, __u32 id);
void detail_service(struct detail *detail);
void detail_update(struct detail *detail);
/* Begins the figures anew. */
void detail_restart(struct detail *detail);
void detail_free(struct detail *detail);
DEFINE_CLEANUP(struct detail *, detail_free)
