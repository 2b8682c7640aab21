/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Self and total CPU time of user functions, from samples of the CPU clock with copies of the
 * stack. The events belong to the CPUs: a timer that belongs to a thread is set anew at each
 * context switch, which costs a server more than the samples do.
 */
#pragma once

#include "method/store.h"

struct func_samples;

/*
 * Samples `pid` and its descendants, or for 0 every process but bpfprof. That takes about `share`
 * of their CPU time. It begins disabled. An error is not logged. Without `unwinds`, which costs
 * bpfprof far more, every stack is cut short after its first frame.
 */
int func_samples_open(pid_t pid, double share, bool unwinds, struct func_samples **out);
/* Before the first sample. Anything but a function, such as a span, gets no time. */
void func_samples_add(struct func_samples *samples, const struct target *target);
void func_samples_enable(struct func_samples *samples, bool enable);
/* Readable when the buffers are filling up. Drain then, and a few times a second. */
int func_samples_fd(const struct func_samples *samples);
void func_samples_drain(struct func_samples *samples);
/* Lists those with self time, the most first, by their number in the order of adding. */
void func_samples_rank(struct func_samples *samples, struct indices *ranked);

/* These go by what has been drained. */
struct func_time func_samples_time(const struct func_samples *samples, const struct target *target);
/* The CPU time of the processes, in a selected function or not. */
struct sample_sum func_samples_all(const struct func_samples *samples);
/* How many of those had a selected file in the process, and no selected function on the stack. */
__u64 func_samples_outside(const struct func_samples *samples);
/* Gives the series its target's self and total time. */
void func_samples_read(const struct func_samples *samples, struct series *series);
/* Those that hold for every row. */
void func_samples_add_notes(const struct func_samples *samples, struct notes *notes);

/* Call it before the first sample. The tree then grows with each, for call_tree_add(). */
const struct call_tree *func_samples_keep_tree(struct func_samples *samples,
					       const struct metric *metric);

/* What the samples cost the processes, as a share of their CPU time. */
double func_samples_load(const struct func_samples *samples);
void func_samples_free(struct func_samples *samples);
DEFINE_CLEANUP(struct func_samples *, func_samples_free)
