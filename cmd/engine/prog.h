/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Chooses a method for each loaded program, and opens its probes. */
#pragma once

#include "method/method.h"

/*
 * Adds probes that between them give a series for every target. A target that cannot be measured
 * gets a series with an error; the call fails only if none can be, or under --strict.
 */
int prog_probes_open(struct probe_config *config, struct targets *targets, struct probes *probes);

/*
 * For those who open probes again and again: it remembers what the kernel allows, the steps down
 * that were already reported, and the calibration of `stats`. Probes may outlive it.
 */
struct prog_methods;

struct prog_methods *prog_methods_new(void);
void prog_methods_free(struct prog_methods *methods);
DEFINE_CLEANUP(struct prog_methods *, prog_methods_free)

/* Switches statistics on now. Under `stats`, a program loaded later then counts from its load. */
int prog_methods_start_stats(struct prog_methods *methods);

/* As prog_probes_open(). All calls on one `methods` must have the same metrics. */
int prog_methods_open(struct prog_methods *methods, struct probe_config *config,
		      struct target *const *targets, size_t count, struct probes *probes);

/*
 * The method that `auto` takes for a target, or METHOD_AUTO if none works. Unless that is fentry,
 * `why` gets the reason, for the caller to free. Nothing is attached to the target or logged.
 */
enum method_id prog_methods_choose(struct prog_methods *methods, const struct target *target,
				   char **why);
const char *prog_method_name(enum method_id method);

/* Each tries a private program. NULL if it works, else cause and remedy, for the caller to free. */
char *prog_try_fentry(void);
char *prog_try_read_value(void);
char *prog_try_stats(void);
