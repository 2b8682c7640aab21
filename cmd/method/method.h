/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A way to measure targets. Each method fills in one `struct method_ops`, and the engine drives all
 * of them alike: open, then add_target for each target, attach, start, service, stop and read.
 * Under `top` and `serve`, targets also come and go while it runs.
 */
#pragma once

#include "cli/args.h"
#include "host/child.h"
#include "result/snapshot.h"

struct record;
struct record_totals;
struct tracker;

/* `budget`, which the methods of a run divide evenly; see account.h. */
struct budget {
	double limit; /* a fraction */
	unsigned int accounts;
};

/* Takes what a hashed key stands for, from a method that has no BPF buffer to put it into. */
struct key_sink {
	void (*take)(void *context, const struct key_detail *detail);
	void *context;
};

/* What to measure. It outlives the methods. */
struct method_config {
	struct metric_set metrics; /* a method may add `time`, and never removes or reorders */
	enum method_id method;
	enum exit_mode exit_mode;
	__u32 every; /* at least 1 */
	bool adapts_every; /* it may rise for a hot target; see method/throttle/hot.h */
	struct budget *budget; /* or NULL */
	bool raw;
	bool by[DIMENSION_COUNT]; /* the breakdowns that were asked for */
	bool strict;
	bool wants_self; /* self time is worth sampling for, where probes cannot give it */
	bool wants_tree; /* the format shows snapshot.tree */
	bool follows; /* programs that are loaded during the run become targets */
	bool shows_only_intervals; /* so what has disturbed an earlier one needs no note */
	__u64 stats_since_ns; /* CLOCK_BOOTTIME, if the engine has turned statistics on; or 0 */
	struct tracker *tracker; /* knows which programs are still loaded */

	/* Whose calls of user functions count. With neither, everybody's. */
	pid_t pid;
	struct child *child; /* still held when the probes open */

	bool traces;
	/* `trace`: a perf event array, by CPU, that takes a run_record for each run; or -1. */
	int trace_fd;
	int above_metric; /* send only runs whose cost in this metric passes above_value; or -1 */
	bool above_gap; /* or only those whose gap does */
	__u64 above_value;

	struct arg_specs args; /* for `arg` or `by_arg` */
	bool stack; /* each record has a copy of the thread's stack */
	int details_fd; /* a ring buffer for struct key_detail; or -1 */
	struct key_sink key_sink;

	/*
	 * `within`: a hash map from thread id (u32, as bpf_get_current_pid_tgid() has it) to the
	 * number of open calls (u32); or -1. Function probes keep it, and program probes ignore
	 * runs on threads that have no open call in it.
	 */
	int within_fd;
};

/* The first member of a method's own state. */
struct method {
	const struct method_ops *ops;
	struct method_config *config;
	int fd; /* readable when it wants service, or -1; set by `open` */
};

enum method_ability {
	ABILITY_SINGLE_RUNS = 1, /* it sees each run, as `trace` and `within` need */
	ABILITY_ANY_METRIC = 2, /* it has more than `runs` and `time` */
	ABILITY_BUDGET = 4, /* it can keep to one */
	ABILITY_NO_BPF = 8, /* and so it has `records`, and uses `key_sink` */
};

/* For `serve`, which has one instance of the method for each build of the probed files. */
struct method_file_ops {
	/* 0 while no probed file has changed. Then it changes along with what their paths name. */
	__u64 (*change_stamp)(struct method *method);
	/* Whether the very file that the target is in has probes, or for NULL, whether any has. */
	bool (*is_probed)(struct method *method, const struct target *target);
	/* Takes the probes off that file, if it has any. */
	void (*drop)(struct method *method, const struct target *target);
	/* Takes them off bpfprof's own file, where another instance is about to calibrate. */
	void (*drop_own)(struct method *method);
};

/* `record` lacks only what `args` hold. False leaves it unread and ends the pass. */
typedef bool record_visitor(void *context, struct record *record, const struct call_args *args);

/* For `trace`, where the records do not go through `trace_fd`. */
struct method_record_ops {
	/* Passes on the records that are there, and returns whether none is left. */
	bool (*drain)(struct method *method, record_visitor *visit, void *context);
	struct record_totals (*totals)(const struct method *method);
};

/* Every function is optional. A text says why not, with the remedy, and is the caller's to free. */
struct method_ops {
	const char *name;
	enum target_code code; /* that it measures */
	unsigned int abilities;
	const char *fallback; /* how a note says that it stood in for a better method */
	size_t size; /* of its state */

	/* NULL if it can work on this machine, and for this target. Neither attaches or logs. */
	char *(*try_machine)(void);
	char *(*try_target)(const struct target *target);
	/* For the only method of some kind: fails, logged, before any target is resolved. */
	int (*check_machine)(void);
	/* Whether the targets must be resolved with the instructions at which their calls end. */
	bool (*needs_exits)(const struct method_config *config);
	const struct method_file_ops *files;
	const struct method_record_ops *records;

	int (*open)(struct method *method);
	/* Why `auto` should not take it for all these targets, in place of their kind's method. */
	char *(*try_first)(struct method *method, const struct targets *targets);
	/* Only takes note of the target, which lasts until it is removed. */
	void (*add_target)(struct method *method, struct target *target);
	/* Calibrates for the targets that were added since the last call, and probes them. */
	int (*attach)(struct method *method);
	/* Begins to count for those. The first call comes just before COMMAND starts. */
	int (*start)(struct method *method);
	/* Takes the target's probes off, and forgets its results. */
	void (*remove_target)(struct method *method, const struct target *target);
	/* Called when `fd` is readable, on SIGCHLD, and a few times a second. */
	int (*service)(struct method *method);
	/* Whether all its targets are gone, so that there is no more to wait for. */
	bool (*finished)(const struct method *method);
	/* Ends counting, quickly. One more read follows. */
	void (*stop)(struct method *method);
	/* Adds a series for each of its targets, those that could not be probed included. */
	int (*read)(struct method *method, struct snapshot *snapshot);
	/* Detaches and frees what the state holds, even if `open` has failed. It may be slow. */
	void (*clear)(struct method *method);
};

/* Calls an operation that returns an error code, if the method has it. */
#define method_call(method, op, ...) \
	((method)->ops->op ? (method)->ops->op(method, ##__VA_ARGS__) : 0)

int method_open(const struct method_ops *ops, struct method_config *config, struct method **out);
/* Opens it, adds all of `targets` and attaches. */
int method_open_on(const struct method_ops *ops, struct method_config *config,
		   const struct targets *targets, struct method **out);
void method_free(struct method *method);
DEFINE_CLEANUP(struct method *, method_free)

void method_config_init(struct method_config *config, const struct args *args, struct child *child);
/* Whether more is asked for than can be had at the entries of calls. */
bool method_config_needs_ends(const struct method_config *config);
/* What `above` compares: a metric's index, ABOVE_GAP or ABOVE_NOTHING. */
__u32 method_config_above(const struct method_config *config);

/*
 * Says in one line what is missing, why, and the remedy. Returns 0, or under --strict logs it as
 * the error and returns -ECANCELED.
 */
int step_down(const struct method_config *config, const char *format, ...) PRINTF(2, 3);
