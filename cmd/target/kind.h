/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What differs from one kind of target to another. Each kind's folder defines its own, and kinds.c
 * lists them. Other code asks for a property, and never for the kind.
 */
#pragma once

#include "cli/args.h"

struct target;
struct targets;

/* What a target's runs execute, and so which methods can measure it. */
enum target_code {
	CODE_BPF,
	CODE_USER,
	CODE_KERNEL,
};

struct target_query {
	const struct args *args;
	const char *command_path; /* COMMAND's executable, or NULL */
	bool exits; /* the method needs the instructions at which a call ends */
	bool no_probes; /* it needs no instruction at all, and none is a reason to refuse a target
			 */
};

struct target_kind {
	const char *name; /* in results */
	enum target_code code;
	enum method_id method; /* the one that `auto` tries first */
	bool is_program; /* a whole BPF program, which has attachments, a hook and verdicts */
	bool is_sum; /* of the rows of other targets */
	/* Its runs end at no return, so they have no return value and need not nest. */
	bool is_span;

	/* Both are NULL for a kind that is never measured, or that another kind's resolver adds. */
	bool (*is_selected)(const struct args *args);
	/* Appends the targets that the command line names. It loads and attaches nothing. */
	int (*resolve)(const struct target_query *query, struct targets *targets);
	/* Optional: whether this target's runs leave no value in the return register. */
	bool (*returns_void)(const struct target *target);
};

/* The kind that the command line selects. */
const struct target_kind *target_kind_selected(const struct args *args);
/* The kind with that name in results, or NULL. */
const struct target_kind *target_kind_named(const char *name);
/* "prog, subprog or func", for the caller to free. */
char *target_kind_names(void);
