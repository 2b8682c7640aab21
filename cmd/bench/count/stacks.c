// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/count/stacks.h"

/* An instruction that ran, and that calls a function or passes it on as a callback. */
struct call {
	__u32 caller;
	const struct inline_frame *inlined;
};

struct linked_func {
	const struct source_func *source;
	VEC(struct call) calls; /* of it */
	bool begun;
	struct inline_frame frame; /* its name is set once its caller is known */
};

struct walk {
	const struct counted_prog *prog;
	struct linked_func *funcs;
	VEC(struct inline_frame *) made;
};

/* Relocation changes only calls and 64-bit loads, in an object that has no BTF. */
static bool has_same_code(const struct source_func *func, const struct bpf_insn *insns)
{
	for (__u32 at = 0; at < func->slots; at += insn_slots(&insns[at])) {
		bool relocated = insn_slots(&insns[at]) == 2 || insn_names_func(&insns[at]);

		if (memcmp(func->code + at * sizeof(*insns), &insns[at],
			   relocated ? 1 : sizeof(*insns)) != 0)
			return false;
	}
	return true;
}

static const struct source_func *find_source(const struct counted_prog *prog, size_t index,
					     const struct object_source *source)
{
	const struct flow_func *linked = &prog->flow.funcs.items[index];
	const char *name = prog->func_names[index];

	vec_for(func, &source->funcs) {
		if (func->slots == linked->end - linked->first &&
		    (name ? !strcmp(func->name, name)
			  : has_same_code(func, prog->flow.insns + linked->first)))
			return func;
	}
	return NULL;
}

/* The span of the instruction `slot` slots into the function, searched from `span` on. */
static const struct source_span *advance(const struct source_func *func,
					 const struct source_span *span, __u32 slot)
{
	__u64 address = func->address + (__u64)slot * sizeof(struct bpf_insn);

	while (span + 1 < func->spans + func->span_count && span[1].address <= address)
		span++;
	return span;
}

static void find_calls(struct walk *walk, __u32 index)
{
	const struct flow *flow = &walk->prog->flow;
	const struct flow_func *linked = &flow->funcs.items[index];
	const struct source_func *func = walk->funcs[index].source;
	const struct source_span *span = func->spans;

	for (__u32 at = linked->first; at < linked->end; at++) {
		__u32 callee;

		if (!insn_names_func(&flow->insns[at]) || !walk->prog->totals[flow->block_at[at]])
			continue;
		span = advance(func, span, at - linked->first);
		callee = flow->blocks.items[flow->block_at[insn_target(&flow->insns[at], at)]].func;
		*vec_push(&walk->funcs[callee].calls) = (struct call){ index, span->inlined };
	}
}

/* The inlined frames, on top of `base`. */
static const struct inline_frame *stack_on(struct walk *walk, const struct inline_frame *base,
					   const struct inline_frame *inlined)
{
	struct inline_frame frame;

	if (!inlined)
		return base;
	frame = (struct inline_frame){ inlined->name, stack_on(walk, base, inlined->caller) };
	return *vec_push(&walk->made) = xmemdup(&frame, sizeof(frame));
}

/* NULL for a timer's callback that has set itself again, while that is being worked out. */
static const struct inline_frame *frame_of(struct walk *walk, __u32 index)
{
	struct linked_func *func = &walk->funcs[index];

	if (func->begun)
		return func->frame.name ? &func->frame : NULL;
	func->begun = true;
	vec_for(call, &func->calls) {
		const struct inline_frame *caller = frame_of(walk, call->caller);

		if (!caller)
			continue;
		caller = stack_on(walk, caller, call->inlined);
		func->frame.caller = inline_frames_common(func->frame.caller ?: caller, caller);
	}
	func->frame.name = func->source->name;
	return &func->frame;
}

static void add_func(struct walk *walk, __u32 index, enum exact_metric metric,
		     struct call_node *root)
{
	const struct flow *flow = &walk->prog->flow;
	const struct flow_func *linked = &flow->funcs.items[index];
	const struct source_func *func = walk->funcs[index].source;
	const struct source_span *span = func->spans;

	for (__u32 at = linked->first; at < linked->end; at += insn_slots(&flow->insns[at])) {
		struct sample_sum sum = { .value = walk->prog->totals[flow->block_at[at]] };
		struct call_node *node;

		if (!sum.value ||
		    (metric == EXACT_HELPER_CALLS && !insn_calls_kernel(&flow->insns[at])))
			continue;
		span = advance(func, span, at - linked->first);
		sample_sum_add(&root->total, sum);
		node = call_enter_frames(root, frame_of(walk, index), sum);
		node = call_enter_frames(node, span->inlined, sum);
		call_enter(node, (struct call_site){ CALL_LINE, NULL, span->line }, sum);
	}
}

void stacks_add(const struct counted_prog *prog, const struct object_source *source,
		enum exact_metric metric, struct call_node *root)
{
	size_t count = prog->flow.funcs.count;
	AUTO_FREE struct linked_func *funcs = xcalloc(count, sizeof(*funcs));
	struct walk walk = { .prog = prog, .funcs = funcs };

	/* libbpf has linked the functions from the same symbols, so each is found. */
	for (size_t i = 0; i < count; i++) {
		funcs[i].source = find_source(prog, i, source);
		if (funcs[i].source)
			find_calls(&walk, i);
	}
	for (size_t i = 0; i < count; i++) {
		if (funcs[i].source)
			add_func(&walk, i, metric, root);
	}
	for (size_t i = 0; i < count; i++)
		vec_free(&funcs[i].calls);
	vec_for(frame, &walk.made)
		free(*frame);
	vec_free(&walk.made);
}
