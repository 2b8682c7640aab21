/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel has no one list of attachments. Each of these adds what one source tells, of all
 * programs and in no order. What the privileges hide is left out, and nothing is logged.
 */
#pragma once

#include "target/prog/scan.h"

/* One link can have thousands of places. */
#define PLACES_OF_A_LINK 1000

/*
 * links.c. What a link tells only in part goes to `vague`, for programs of which no other source
 * knows. The kernel's functions are left without their names.
 */
void attachments_of_links(struct prog_scan *scan, struct attachments *exact,
			  struct attachments *vague);

/* probes.c: tracepoints, kprobes and uprobes that some process holds as perf events. */
void attachments_of_perf_events(struct prog_scan *scan, struct attachments *all);
/*
 * Adds a probe of that kind. For a uprobe, `name` is its file's path as the process `pid` gave it.
 */
struct attachment *attachments_add_probe(struct attachments *all, __u32 prog_id,
					 enum attachment_kind kind, const char *name, __u64 offset,
					 pid_t pid);

/* net.c: XDP, tc, tcx and netkit in every network namespace. `object` is 0 in bpfprof's own.
 * False if some namespace could not be read. */
bool attachments_of_interfaces(struct attachments *all);
/* The same for one interface of bpfprof's own. */
int attachments_of_interface(unsigned int ifindex, struct attachments *all);

/* cgroup.c: for programs of one type. Nothing is added unless that type attaches to cgroups. */
bool attaches_to_cgroups(enum bpf_prog_type type);
void attachments_of_cgroups(enum bpf_prog_type type, struct attachments *all);

/* The ids of the programs on one hook of a cgroup or an interface. 0 or a negative errno. */
int attachments_query(int target, unsigned int attach_type, struct prog_ids *ids);
/* bpftool's name for it, such as "cgroup_inet_egress". */
const char *attach_type_name(unsigned int attach_type);
