// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/inside/frames.h"

#include "target/func/func.h"

#define REGISTER_WORDS ((size_t)__builtin_popcountll(STACK_REGISTER_MASK))

struct walk {
	struct stacks *stacks;
	const struct target *target;
	struct stack_frames *frames;
	/* How many frames there are up to and including the outermost of each, or 0. */
	size_t own;
	size_t tail_callee;
};

struct thread_event stack_event(__u64 time_ns, const __u64 *chain, const __u64 *user)
{
	struct user_stack stack = {};
	bool has_user = user_stack_parse(&stack, user);
	/* The first entry only says that the kernel's addresses follow. */
	size_t count = *chain ? *chain - 1 : 0;
	size_t bytes =
		sizeof(struct stack_copy) + (count + REGISTER_WORDS) * sizeof(__u64) + stack.size;
	struct stack_copy *copy = xrealloc(NULL, 1, bytes);

	*copy = (struct stack_copy){ count, stack.size, has_user };
	memcpy(copy->words, chain + 2, count * sizeof(__u64));
	if (has_user)
		memcpy(mempcpy(copy->words + count, stack.registers,
			       REGISTER_WORDS * sizeof(__u64)),
		       stack.bytes, stack.size);
	return (struct thread_event){ time_ns, .copy = copy, .copy_bytes = bytes };
}

/* A function that has jumped to another is no longer on the stack, and its call ends in that one.
 */
static bool is_tail_callee(const struct walk *walk, const struct code_place *place)
{
	vec_for(site, &func_plan(walk->target)->sites) {
		if (site->offset >= place->function &&
		    code_files_function_at(&walk->stacks->files, place->binary, site->offset) ==
			    place->function)
			return true;
	}
	return false;
}

static bool take_place(void *context, const struct code_place *place)
{
	struct walk *walk = context;

	if (!stacks_add_place(walk->stacks, place, walk->frames))
		return false;
	if (!place || !place->function || walk->target->kind->is_span ||
	    place->binary != func_plan(walk->target)->binary)
		return true;
	if (place->function == walk->target->offset)
		walk->own = walk->frames->count;
	else if (!walk->own && is_tail_callee(walk, place))
		walk->tail_callee = walk->frames->count;
	return true;
}

static bool add_user_frames(struct walk *walk, pid_t pid, const struct thread_event *event,
			    struct stack_frames *callers)
{
	const struct stack_copy *copy = event->copy;
	const __u64 *registers = copy->words + copy->kernel_count;
	const struct user_stack stack = {
		pid,
		event->time_ns,
		START_INSIDE,
		registers,
		(const char *)(registers + REGISTER_WORDS),
		copy->user_bytes,
		.trusts_frame_pointers = true,
	};
	struct stack_frames *frames = walk->frames;
	bool is_whole = copy->has_user && stacks_walk_user(walk->stacks, &stack, take_place, walk);
	size_t end = walk->own ?: walk->tail_callee;

	if (!is_whole)
		vec_push(frames)->name = names_intern(&walk->stacks->files.names, STACK_TRUNCATED);
	if (!end)
		return !is_whole || walk->target->kind->is_span;
	for (size_t i = callers->count ? frames->count : end; i < frames->count; i++)
		*vec_push(callers) = frames->items[i];
	frames->count = walk->own ? end - 1 : end;
	return true;
}

/* One more than the index of the outermost frame with that name, or 0. */
static size_t frames_through(const struct stack_frames *frames, const char *name)
{
	size_t count = frames->count;

	while (count && strcmp(frames->items[count - 1].name, name) != 0)
		count--;
	return count;
}

bool frames_inside(struct stacks *stacks, const struct record *record,
		   const struct thread_event *event, struct stack_frames *frames,
		   struct stack_frames *callers)
{
	struct walk walk = { stacks, record->target, .frames = frames };
	size_t end;

	stacks_add_kernel(stacks, event->copy->words, event->copy->kernel_count, frames);
	/* What the scheduler has called there is the tracepoint that took the stack. */
	for (end = frames_through(frames, "__schedule"); end > 1; end--)
		vec_erase(frames, frames->items);
	if (record->target->kind->code == CODE_KERNEL) {
		end = frames_through(frames, record->target->name);
		frames->count = end ? end - 1 : 0;
		return end;
	}
	if (add_user_frames(&walk, (pid_t)record->pid, event, callers))
		return true;
	frames->count = 0;
	return false;
}
