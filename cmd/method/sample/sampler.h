/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Samples every CPU's kernel stack, and keeps the samples that hold the code of given programs. It
 * loads no BPF program: the kernel would skip that one for a sample inside a kprobe or tracepoint.
 */
#pragma once

#include "method/method.h"
#include "method/tracker.h"

/* The JIT code of one function. */
struct sampled_code {
	__u64 address;
	__u32 length;
	const struct tracked *tracked; /* its program */
	void *owner; /* the caller's */
};

struct sample_frame {
	__u64 address; /* in a caller, inside its call instruction */
	const struct sampled_code *code; /* NULL for any other code */
};

struct sample {
	size_t metric; /* index in the metric set */
	__u64 weight; /* the events since the CPU's previous sample */
	const struct sample_frame *frames; /* innermost first; the last one has `code` */
	size_t depth;
	pid_t pid; /* of the running process; negative if it has none in this pid namespace */
	pid_t tid; /* likewise */
	__u64 cgroup; /* its id, after sampler_add_cgroups(); else 0 */
	/* These two need sampler_find_interrupts(). */
	bool has_context; /* the stack shows what called the last frame */
	size_t in_interrupt; /* the first so many frames run in a softirq or an interrupt */
};

/* How much of a metric the samples since the previous sampler_settle() stand for. */
struct coverage {
	double scale; /* makes up for samples that could not be taken or kept; 1 if none */
	__u64 period; /* a typical weight */
};

struct sampler;
typedef void sample_visitor(void *context, const struct sample *sample);

int sampler_new(sample_visitor *visit, void *context, struct sampler **out);
void sampler_free(struct sampler *sampler);
DEFINE_CLEANUP(struct sampler *, sampler_free)

/* Why a program's code cannot be found in a stack, with the remedy, or NULL. */
const char *sampler_refusal(const struct prog *prog);
/*
 * Adds one function of a program that is tracked with HOLD_ALWAYS. Call sampler_start() next. It
 * may be there twice, and then a frame has the one with an `owner`.
 */
void sampler_add_code(struct sampler *sampler, const struct tracked *tracked,
		      const struct prog_func *code, void *owner);
/* Forgets that program's code that has an owner, or that has none, and all that is gone. */
void sampler_forget_code(struct sampler *sampler, const struct tracked *tracked, bool owned);
/* NULL if the metric can be sampled, else the cause and the remedy, for the caller to free. */
char *sampler_try_metric(struct metric *metric);
/* Has the events that are opened later tell the cgroup. Returns why they cannot, or NULL. */
const char *sampler_add_cgroups(struct sampler *sampler);
/* Opens a metric's event, as one of `among` that share the sampling rate. */
int sampler_add_metric(struct sampler *sampler, const struct metric_set *metrics, size_t index,
		       size_t among);
/* In place of that: the time of the calling thread alone, and more often, as metric 0. */
int sampler_add_own_time(struct sampler *sampler);

/* Looks up the code through which the kernel enters an interrupt or a softirq. */
void sampler_find_interrupts(struct sampler *sampler);
int sampler_fd(const struct sampler *sampler);
void sampler_start(struct sampler *sampler);
/* Makes sampler_fd() readable whenever `fd` is. */
int sampler_wake_on(const struct sampler *sampler, int fd);
void sampler_pause(struct sampler *sampler, bool paused);
void sampler_stop(struct sampler *sampler);
/* Visits the samples that wait. */
void sampler_service(struct sampler *sampler);
int sampler_settle(struct sampler *sampler, size_t metric, struct coverage *coverage);

bool sampler_sees_interrupts_off(const struct sampler *sampler, size_t metric);
/* Adds what a reader must know about the samples of a program, which may be `gone`. */
void sampler_add_notes(const struct sampler *sampler, bool gone, struct notes *notes);
