/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What takes a walk over the whole machine to learn about programs. Each part is gathered when it
 * is first asked for, so one survey serves one round of look-ups. What the privileges hide is left
 * out.
 */
#pragma once

#include <linux/types.h>
#include <sys/types.h>

#include "base/vec.h"

struct btf;
struct prog_survey;

struct prog_ids {
	__u32 *items;
	size_t count;
	size_t room;
};

/* An fentry, fexit or freplace link. */
struct prog_link {
	__u32 prog_id;
	__u32 target_id; /* a program's id; for a kernel function, that of a BTF object */
	__u32 target_btf_id;
	bool replaces;
};

struct prog_links {
	struct prog_link *items;
	size_t count;
	size_t room;
};

/* A process that holds a program, or a link to it, open. */
struct prog_owner {
	__u32 prog_id;
	pid_t pid;
	char comm[17];
};

struct prog_survey *prog_survey_new(void);
void prog_survey_free(struct prog_survey *survey);
DEFINE_CLEANUP(struct prog_survey *, prog_survey_free)

/* The programs that selectors passed over because they could not be opened. */
struct prog_ids *prog_survey_refused(struct prog_survey *survey);
/* What to tell the user about those, for the caller to free; or NULL. */
char *prog_survey_describe_refused(const struct prog_survey *survey);
const struct prog_links *prog_survey_links(struct prog_survey *survey);
bool prog_survey_in_array(struct prog_survey *survey, __u32 id);
/* The owner with the lowest pid other than this process, or NULL. */
const struct prog_owner *prog_survey_owner(struct prog_survey *survey, __u32 id);
/* Valid until the next call. NULL if it cannot be read. */
const struct btf *prog_survey_btf(struct prog_survey *survey, __u32 btf_id);
/* Whether a kfunc call with this dumped immediate (0: hidden) may be one of bpf_throw(). */
bool prog_survey_may_throw(struct prog_survey *survey, __s32 imm);

/* Sorts the ids and drops repeats. */
void prog_ids_sort(struct prog_ids *ids);
/* The ids must be sorted. */
bool prog_ids_have(const struct prog_ids *ids, __u32 id);
void prog_ids_clear(struct prog_ids *ids);

/* Whether a map is known to be a program array. */
bool prog_map_is_array(__u32 map_id);
