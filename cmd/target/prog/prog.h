/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Loaded BPF programs as targets. A target holds no descriptor, so it keeps no program loaded. */
#pragma once

#include <linux/bpf.h>

#include "cli/args.h"
#include "target/prog/scan.h"
#include "target/target.h"

/* One function of a program. */
struct prog_func {
	char *name;
	__u32 btf_id; /* of its FUNC type; 0 without BTF */
	__u32 first_insn; /* in the translated program */
	__u64 address; /* of its JIT code; 0 where the kernel hides it */
	__u32 length; /* of its JIT code */
	__u32 arg_count;
	__u32 ret_size; /* in bytes; 0 for void */
	bool ret_signed;
	bool makes_tail_calls; /* itself or through a callee; true where that cannot be ruled out */
	__u32 replaced_by; /* the id of the freplace program that runs in its place, or 0 */
};

/* A program as it was when it was looked at. Its targets share it. */
struct prog {
	unsigned int users;
	__u32 id;
	enum bpf_prog_type type;
	char tag[17];
	char *name; /* whole */
	char *pin; /* the path that selected it, or NULL */
	__u32 btf_id; /* of its BTF object; 0 without BTF */
	__u32 uid;
	__u64 loaded_ns; /* CLOCK_BOOTTIME */
	__u32 xlated_bytes;
	bool jited; /* for this machine's CPU, so not offloaded */
	bool offloaded;
	bool tail_call_target; /* it sits in a program array */
	bool counted_in_caller; /* and a program that tail-calls it is measured, with its cost */
	bool uses_throw; /* true where that cannot be ruled out; only set if it has subprograms */
	__u32 replaces; /* the id of the program that this freplace program is attached to, or 0 */
	enum bpf_prog_type extends; /* the type of that program; 0 if unknown */
	struct attach_info attach_info; /* see progs_locate() */
	struct arg_places arg_places; /* see progs_place_args() */
	VEC(struct prog_func) funcs; /* never empty; the first is the entry */
};

extern const struct target_kind prog_kind;
extern const struct target_kind subprog_kind;

/* The detail of a target of those kinds. */
struct prog_detail {
	struct prog *prog;
	size_t func; /* index in prog->funcs */
};

static inline const struct prog *target_prog(const struct target *target)
{
	return ((const struct prog_detail *)target->detail)->prog;
}

static inline const struct prog_func *target_prog_func(const struct target *target)
{
	return &target_prog(target)
			->funcs.items[((const struct prog_detail *)target->detail)->func];
}

/*
 * Adds a target for each program that args->progs selects, by ascending id, each followed by its
 * subprograms that args->subprogs selects. No selector selects all. No match is an error. A
 * function that an freplace program has taken over gives way to that program. `targets` must be
 * empty.
 */
int prog_resolve(const struct args *args, struct targets *targets);
/*
 * The same while more programs may come: it adds only those that are not in `seen`, and adds their
 * ids to that. No match is no error, and nor is a missing interface after the `first` time.
 */
int prog_resolve_more(struct prog_scan *scan, const struct args *args, bool first,
		      struct prog_ids *seen, struct targets *targets);
/* Once no more can come: fails as prog_resolve() would if a name or a pattern has found nothing. */
int prog_check_found(const struct args *args, const struct targets *targets);
/* For a list: each program with all its subprograms. A pattern may match nothing. */
int prog_resolve_all_funcs(struct prog_scan *scan, const struct args *args,
			   struct targets *targets);

/* The ids that args->progs selects now, ascending. No match is no error. Free with
 * prog_ids_clear(). */
int prog_matching_ids(struct prog_scan *scan, const struct args *args, struct prog_ids *ids);
/* Adds the target for one program. -ENOENT, in silence, if it is gone. */
int prog_add_target(struct prog_scan *scan, __u32 id, struct targets *targets);
/* Adds a target for each subprogram of a program that matches. */
void prog_add_subprogs(const struct target *parent, const char *glob, struct targets *targets);

/*
 * Whether it is an fentry or fexit link to this function or, with `whole`, to any of its program.
 */
bool prog_link_traces(const struct prog_link *link, const struct target *target, bool whole);
/*
 * The kernel stops the PMU while it handles an overflow, and so while a perf_event program on a
 * hardware event runs. Only a link tells the event; without one, `stood_still` decides.
 */
bool prog_stops_pmu(const struct target *target, bool stood_still);
#define PROG_STOPS_PMU_ERROR \
	"the kernel stops the PMU while a program on a hardware event runs; name time instead"
#define PROG_TRACED_NOTE \
	"another tracer has been attached to it, whose cost may be in these figures"
#define PROG_NO_SUCH_OWNER "no process has the pid %u; 'bpfprof prog list' shows the owners"
#define PROG_LATE_NOTE "it came during the run, and its first runs may be missing"
#define PROG_IN_ARRAY_NOTE \
	"it sits in a program array, and only 'method sample' tells the runs that a tail call begins from the caller's"

/* A new descriptor, or a negative errno in silence: -ENOENT once the program is gone. */
int prog_open(const struct prog *prog);
/* The fixed fields of a program's information, run_cnt among them. Nothing is logged. */
int prog_read_info(int fd, struct bpf_prog_info *info);

/* Types are numbered from 1 to below this. */
#define PROG_TYPE_LIMIT 64
/* "xdp", "sched_cls" and so on; "unknown" for a type newer than this build. */
const char *prog_type_name(enum bpf_prog_type type);
