/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What takes a walk over the whole machine to learn about programs. Each part is gathered when it
 * is first asked for, so one scan serves one round of look-ups. What the privileges hide is left
 * out.
 */
#pragma once

#include <linux/bpf.h>

#include "target/prog/holders.h"

struct btf;
struct prog_scan;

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

/* A place in a program array or a struct_ops map that has a program in it. */
struct prog_slot {
	__u32 prog_id;
	__u32 map_id;
	bool in_array;
	char *name; /* "jumps[3]" or "tcp_congestion_ops.ssthresh" */
};

/* By program. */
struct prog_slots {
	struct prog_slot *items;
	size_t count;
	size_t room;
};

struct prog_scan *prog_scan_new(void);
void prog_scan_free(struct prog_scan *scan);
DEFINE_CLEANUP(struct prog_scan *, prog_scan_free)

/* The programs that selectors passed over because they could not be opened. */
struct prog_ids *prog_scan_refused(struct prog_scan *scan);
/* What to tell the user about those, for the caller to free; or NULL. */
char *prog_scan_describe_refused(const struct prog_scan *scan);
const struct prog_links *prog_scan_links(struct prog_scan *scan);
const struct prog_slots *prog_scan_slots(struct prog_scan *scan);
/* The first of the program's slots, or NULL. */
const struct prog_slot *prog_scan_slot_of(struct prog_scan *scan, __u32 id);
bool prog_scan_in_array(struct prog_scan *scan, __u32 id);
struct holders *prog_scan_holders(struct prog_scan *scan);
/*
 * The process that holds the program or what attaches it; failing that, a map that it sits in;
 * failing that, a map that it uses. Of several, the one with the lowest pid. Its cgroup is NULL.
 * Failing those too, and with `by_pins`, the directory of its pins.
 */
struct owner prog_scan_owner(struct prog_scan *scan, __u32 id, bool by_pins);
bool prog_scan_map_is_pinned_as(struct prog_scan *scan, __u32 map_id, const char *name);
/* The BTF of the kernel or, for its later types, of that module. Valid until the next call. */
const struct btf *prog_scan_kernel_btf(struct prog_scan *scan, __u32 btf_id, __u32 type_id);
/* Valid until the next call. NULL if it cannot be read. */
const struct btf *prog_scan_btf(struct prog_scan *scan, __u32 btf_id);
/* Whether a kfunc call with this dumped immediate (0: hidden) may be one of bpf_throw(). */
bool prog_scan_may_throw(struct prog_scan *scan, __s32 imm);

/* Sorts the ids and drops repeats. */
void prog_ids_sort(struct prog_ids *ids);
/* The ids must be sorted. */
bool prog_ids_have(const struct prog_ids *ids, __u32 id);
void prog_ids_clear(struct prog_ids *ids);

/* Adds the ids of the maps that a program uses. */
void prog_read_map_ids(int fd, struct prog_ids *ids);

/*
 * Adds the fentry, fexit and freplace links that are newer than the link `*latest`, and advances
 * that. Begin with 0.
 */
void prog_links_add_new(struct prog_links *links, __u32 *latest);
void prog_links_clear(struct prog_links *links);
