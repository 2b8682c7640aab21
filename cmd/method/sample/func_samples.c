// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/func_samples.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/waits.h"
#include "method/sample/stack_samples.h"
#include "target/func/func.h"
#include "target/stack/stacks.h"

/* The most that perf allows. The kernel copies only as far as the stack goes. */
#define COPY_BYTES (UINT16_MAX & ~7)
/* A frame that makes a call takes at least 16 bytes. */
#define MAX_FRAMES (COPY_BYTES / 16)
/* The formats recurse into a call tree. */
#define MAX_TREE_DEPTH 500

struct sampled_func {
	const struct binary *binary;
	__u64 offset;
	const char *name;
	__u32 number;
	struct sample_sum self;
	struct sample_sum total;
	struct sample_sum cut; /* the part of `total` whose stacks were cut short further out */
	__u64 seen_in; /* the number of the latest sample that had it */
};

struct func_samples {
	struct rings *rings;
	struct stacks stacks; /* its spaces' root is that of the family, or 0 for all processes */
	int epoll_fd;
	struct sample_rate rate;
	VEC(struct sampled_func) funcs; /* by file and offset, once enabled */
	size_t max_frames;
	bool is_sorted;
	__u32 added;
	VEC(struct sampled_func *) with_self;
	struct sample_sum all;
	struct sample_sum cut; /* in processes that have a selected file */
	__u64 outside; /* whole stacks there that have no selected function */
	__u64 made_up; /* lost samples for which a later one has counted twice */
	struct call_tree tree; /* kept if it has a metric; it owns none of its names */

	/* Of the sample in hand. */
	struct sample_sum weight;
	bool in_kernel;
	VEC(const char *) names; /* from the innermost frame outwards */
	VEC(struct sampled_func *) seen;
};

static int compare_funcs(const void *left, const void *right)
{
	const struct sampled_func *a = left;
	const struct sampled_func *b = right;

	return COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary) ?: COMPARE(a->offset, b->offset);
}

static struct sampled_func *find_func(const struct func_samples *samples,
				      const struct binary *binary, __u64 offset)
{
	struct sampled_func key = { .binary = binary, .offset = offset };

	return vec_find_first(&samples->funcs, &key, compare_funcs);
}

int func_samples_open(pid_t pid, double share, bool unwinds, struct func_samples **out)
{
	AUTO(func_samples_freep) struct func_samples *samples = xcalloc(1, sizeof(*samples));
	struct spaces *spaces = &samples->stacks.spaces;
	int err;

	samples->stacks.files.skips_lines = true;
	samples->stacks.files.only_self = !unwinds;
	samples->max_frames = unwinds ? MAX_FRAMES : 1;
	samples->epoll_fd = waits_open();
	if (samples->epoll_fd < 0)
		return -errno;
	err = stack_samples_open(stack_samples_attr(unwinds ? COPY_BYTES : sizeof(__u64)), share,
				 &samples->rings, &samples->rate)
		      ?: spaces_open(spaces, pid);
	if (err)
		return err;
	if (waits_add(samples->epoll_fd, samples->rings->epoll_fd) ||
	    waits_add(samples->epoll_fd, spaces->reports->epoll_fd))
		return -errno;
	*out = take_ptr(samples);
	return 0;
}

/* The offset of an IFUNC whose implementations are unknown is that of its resolver. */
static bool has_code(const struct target *target)
{
	return !target->kind->is_span && (!target->error || func_plan(target)->size);
}

void func_samples_add(struct func_samples *samples, const struct target *target)
{
	struct binary *binary = func_plan(target)->binary;
	__u32 number = samples->added++;

	if (!has_code(target))
		return;
	code_files_add(&samples->stacks.files, binary, samples->stacks.spaces.root);
	*vec_push(&samples->funcs) =
		(struct sampled_func){ binary, target->offset, .name = target->name,
				       .number = number };
	samples->is_sorted = false;
}

void func_samples_enable(struct func_samples *samples, bool enable)
{
	if (!samples->is_sorted)
		vec_sort(&samples->funcs, compare_funcs);
	samples->is_sorted = true;
	rings_enable(samples->rings, enable);
}

int func_samples_fd(const struct func_samples *samples)
{
	return samples->epoll_fd;
}

static bool take_frame(void *context, const struct code_place *place)
{
	struct func_samples *samples = context;
	struct sampled_func *func =
		place ? find_func(samples, place->binary, place->function) : NULL;

	if (func && !samples->names.count && !samples->in_kernel) {
		if (!func->self.samples)
			*vec_push(&samples->with_self) = func;
		sample_sum_add(&func->self, samples->weight);
	}
	if (func && func->seen_in != samples->all.samples) {
		func->seen_in = samples->all.samples;
		*vec_push(&samples->seen) = func;
	}
	*vec_push(&samples->names) = func    ? func->name
				     : place ? place->frames.items->name
					     : STACK_JIT;
	return samples->names.count < samples->max_frames;
}

/* A very deep stack loses its middle. */
static void add_to_tree(struct func_samples *samples)
{
	struct call_node *node = &samples->tree.root;
	size_t count = samples->names.count;

	sample_sum_add(&node->total, samples->weight);
	for (size_t i = count; i--;) {
		bool skips = i > MAX_TREE_DEPTH / 2 && count - i > MAX_TREE_DEPTH / 2;

		node = call_enter(node,
				  (struct call_site){ CALL_FUNC,
						      skips ? "..." : samples->names.items[i],
						      NULL },
				  samples->weight);
		i = skips ? MAX_TREE_DEPTH / 2 : i;
	}
	if (samples->in_kernel)
		call_enter(node, (struct call_site){ CALL_KERNEL, "[kernel]", NULL },
			   samples->weight);
}

/* Returns whether frames are missing. */
static bool walk_stack(struct func_samples *samples, const struct ring_sample *sample)
{
	struct user_stack stack = { (pid_t)sample->pid, sample->time_ns, START_INSIDE,
				    .trusts_frame_pointers = true };

	samples->names.count = samples->seen.count = 0;
	/* In exec and exit a thread keeps its registers, but not the memory that they refer to. */
	if (!user_stack_parse(&stack, (const __u64 *)(sample + 1)) ||
	    (samples->in_kernel && !stack.size) ||
	    stacks_walk_user(&samples->stacks, &stack, take_frame, samples))
		return false;
	*vec_push(&samples->names) = STACK_TRUNCATED;
	return true;
}

static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	struct func_samples *samples = context;
	struct spaces *spaces = &samples->stacks.spaces;
	bool makes_up = samples->made_up < samples->rings->lost;
	pid_t pid = (pid_t)sample->pid;
	bool has_file, is_cut;

	(void)cpu;
	samples->made_up += makes_up;
	if (pid <= 0 || pid == getpid() ||
	    (spaces->root && !spaces_is_descendant(spaces, pid, sample->time_ns)))
		return true;
	has_file = code_files_has_added(&samples->stacks.files,
					spaces_whole(spaces, pid, sample->time_ns));
	if (!has_file && !spaces->root)
		return true;
	samples->weight = (struct sample_sum){ samples->rate.period_ns << makes_up, .samples = 1 };
	samples->in_kernel =
		(sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	sample_sum_add(&samples->all, samples->weight);
	if (!has_file && !samples->tree.metric)
		return true;
	is_cut = walk_stack(samples, sample) && has_file;
	if (is_cut)
		sample_sum_add(&samples->cut, samples->weight);
	samples->outside += has_file && !is_cut && !samples->seen.count;
	vec_for(func, &samples->seen) {
		sample_sum_add(&(*func)->total, samples->weight);
		if (is_cut)
			sample_sum_add(&(*func)->cut, samples->weight);
	}
	if (samples->tree.metric)
		add_to_tree(samples);
	return true;
}

void func_samples_drain(struct func_samples *samples)
{
	struct spaces *spaces = &samples->stacks.spaces;
	__u64 now_ns = clock_now_ns();

	spaces_update(spaces);
	code_files_let_writers_in(&samples->stacks.files);
	rings_drain(samples->rings, take_sample, samples);
	spaces_forget(spaces, now_ns);
}

static int compare_self(const void *a, const void *b)
{
	return COMPARE((*(struct sampled_func *const *)b)->self.value,
		       (*(struct sampled_func *const *)a)->self.value);
}

void func_samples_rank(struct func_samples *samples, struct indices *ranked)
{
	vec_sort(&samples->with_self, compare_self);
	ranked->count = 0;
	vec_for(func, &samples->with_self)
		*vec_push(ranked) = (*func)->number;
}

struct func_time func_samples_time(const struct func_samples *samples, const struct target *target)
{
	const struct sampled_func *func =
		has_code(target) ? find_func(samples, func_plan(target)->binary, target->offset)
				 : NULL;

	if (!func)
		return (struct func_time){ .all = samples->all };
	return (struct func_time){
		.self = func->self,
		.total = func->total,
		.unknown = { samples->cut.value - func->cut.value,
			     .samples = samples->cut.samples - func->cut.samples },
		.all = samples->all,
	};
}

struct sample_sum func_samples_all(const struct func_samples *samples)
{
	return samples->all;
}

__u64 func_samples_outside(const struct func_samples *samples)
{
	return samples->outside;
}

void func_samples_read(const struct func_samples *samples, struct series *series)
{
	series->has_sampled_self = has_code(series->target);
	series->sampled = func_samples_time(samples, series->target);
}

void func_samples_add_notes(const struct func_samples *samples, struct notes *notes)
{
	if (samples->rings->lost)
		notes_add(
			notes, NOTE_SAMPLES_DROPPED,
			"samples were dropped because bpfprof fell behind; the rest are scaled up");
	if (samples->max_frames > 1 && samples->cut.samples * 100 >= MAX(samples->all.samples, 1))
		notes_add(
			notes, NOTE_STACKS_CUT,
			"%.0f%% of the stacks were cut short, so the totals of outer functions may be that much higher",
			100 * (double)samples->cut.samples / (double)samples->all.samples);
	if (code_files_added_changed(&samples->stacks.files))
		notes_add(
			notes, NOTE_FILE_CHANGED,
			"a selected file was written or replaced, and its new code is not counted");
}

const struct call_tree *func_samples_keep_tree(struct func_samples *samples,
					       const struct metric *metric)
{
	samples->tree = (struct call_tree){ .metric = metric, .sampled = true };
	return &samples->tree;
}

double func_samples_load(const struct func_samples *samples)
{
	return samples->rate.cost_ns / (double)samples->rate.period_ns;
}

void func_samples_free(struct func_samples *samples)
{
	rings_freep(&samples->rings);
	stacks_clear(&samples->stacks);
	fd_close(&samples->epoll_fd);
	vec_free(&samples->funcs);
	vec_free(&samples->with_self);
	vec_free(&samples->names);
	vec_free(&samples->seen);
	call_tree_clear(&samples->tree);
	free(samples);
}
