/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the uprobe method share. Functions that fail have logged why, unless they say.
 */
#pragma once

#include "host/counters.h"
#include "host/uprobe_link.h"
#include "measure/probe.h"
#include "measure/uprobe_layout.h"

struct uprobe_bpf;
struct scope;

/* The functions of calibration: one for each kind of toll, and one that calls them. */
#define DUMMY_CALLER TOLL_KINDS
#define DUMMIES (TOLL_KINDS + 1)

/* The cost of one kind of hit. */
struct tariff {
	struct calibration windows[METRIC_SLOTS]; /* what falls into the function's own readings */
	struct calibration tolls[METRIC_SLOTS]; /* all of it, as a caller's readings have it */
	double toll_ns;
};

struct uprobes {
	struct probe probe;
	struct probe_config *config;
	enum uprobe_kind kind;
	bool measuring; /* false when nothing needs the end of a call */
	bool stopped;

	struct subject *subjects; /* by target index, then DUMMIES more */
	size_t target_count;
	struct func_plan dummy_plans[DUMMIES];
	struct layout layout;
	struct stretches stretches;
	struct stretches dummy_stretches;
	struct tariff tariffs[TOLL_KINDS];

	struct uprobe_bpf *skel;
	struct counters *counters;
	struct scope *scope;
	struct closer *closer;
	struct fds idle_links; /* of set-up, and kept to the end because closing them is slow */
};

/* uprobe_fast.c: where the kernel's return probe does harm. */
int uprobes_check_fast(const struct uprobes *uprobes);
/* Whether that release kills a process under seccomp when a return probe fires. */
bool uprobes_release_trips_seccomp(const char *release);
/* Whether the function with that symbol is known to use its return address, or to have none. */
bool uprobes_needs_return_address(const char *symbol);

/* uprobe_vet.c: demotes the subjects that have an instruction which the kernel will not probe. */
int uprobes_vet(struct uprobes *uprobes);

/* uprobe_load.c: opens the counters, loads the programs, and attaches all but the uprobes. */
int uprobes_load(struct uprobes *uprobes);
/* Where pinned counters do not all fit on the PMU, gives it to the next group. */
void uprobes_take_turns(const struct uprobes *uprobes);
/* Probes the stretches in one process, or in all for 0. Nothing is logged; any thread may call. */
int uprobes_attach(const struct uprobes *uprobes, const struct stretches *stretches, pid_t pid,
		   struct fds *links);
/* The cause and the remedy for such an error. The caller frees it. */
char *uprobes_explain(const struct uprobes *uprobes, int err);
/* Whether the probes read that metric of the set. */
bool uprobes_reads(const struct uprobes *uprobes, size_t metric);

/* uprobe_dummies.c: sets up the subjects of calibration for the tolls in the layout so far. */
int uprobes_plan_dummies(struct uprobes *uprobes);
/* Calls the function of one kind of toll, or its twin without probes. */
void dummy_call(unsigned int toll, bool probed);
/* Has DUMMY_CALLER call it DUMMY_NESTED_CALLS times. */
#define DUMMY_NESTED_CALLS 4
void dummy_call_nested(unsigned int toll, bool probed);
/* How many instructions it has that an empty function does not. */
unsigned int dummy_instructions(unsigned int toll);

/* uprobe_calibrate.c: fills the tariffs, and hands them to the probes. */
int uprobes_calibrate(struct uprobes *uprobes);

/* uprobe_scope.c: puts the probes into the processes whose calls count, as they come and go. */
int scope_open(struct uprobes *uprobes);
int scope_service(struct scope *scope);
void scope_add_notes(struct scope *scope, struct notes *notes);
/* How long descendants of COMMAND have waited for their probes, in all. */
__u64 scope_held_ns(struct scope *scope);
/* Begins to remove the probes. */
void scope_stop(struct scope *scope);
void scope_free(struct scope *scope);

/* uprobe_read.c */
int uprobes_read(struct uprobes *uprobes, struct snapshot *snapshot);

/* uprobe_slowdown.c: `tabs` has an entry for each target. */
void uprobes_note_slowdown(const struct uprobes *uprobes, const struct tab *tabs,
			   struct snapshot *snapshot);
