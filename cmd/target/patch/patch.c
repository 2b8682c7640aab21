// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/patch.h"

#include <errno.h>
#include <sys/param.h>

#include "target/patch/assembler.h"

/* Processors fetch instructions in aligned blocks of this size, or of a multiple. */
#define TRAMPOLINE_ALIGNMENT 16

struct patch_plan {
	const struct binary *binary;
	const struct patch_points *points;
	const struct assembler *assembler;
	struct windows windows;
	size_t size;
};

struct emitter {
	const struct patch_plan *plan;
	const struct patch_layout
		*layout; /* NULL to find the most room that a trampoline can need */
	const bool *live; /* by window; NULL while only sizes matter */
};

static size_t first_call(const struct windows *windows, __u64 address)
{
	return vec_lower_bound(call, &windows->calls, call->address < address);
}

static bool is_called(const struct patch_plan *plan, const struct stub_call *call)
{
	return plan->points->items[call->point].stub != STUB_NONE;
}

static void call_stubs(const struct emitter *emitter, const struct insn *insn, bool taken,
		       struct assembly *out)
{
	const struct patch_plan *plan = emitter->plan;
	const struct windows *windows = &plan->windows;

	for (size_t i = first_call(windows, insn->address);
	     i < windows->calls.count && windows->calls.items[i].address == insn->address; i++) {
		const struct stub_call *call = &windows->calls.items[i];
		const struct patch_point *point = &plan->points->items[call->point];

		if (taken != (point->if_taken && insn->flow == FLOW_BRANCH))
			continue;
		if (!emitter->layout)
			plan->assembler->call_stub(out, insn, call->pushed, INT32_MAX, 0);
		else if (is_called(plan, call))
			plan->assembler->call_stub(out, insn, call->pushed, point->cookie,
						   emitter->layout->stubs[point->stub]);
	}
}

static void write_insn(const struct emitter *emitter, const struct moved_insn *moved, __u64 to,
		       struct assembly *out)
{
	const struct assembler *assembler = emitter->plan->assembler;
	struct assembly taken = { 0 };

	call_stubs(emitter, &moved->insn, false, out);
	call_stubs(emitter, &moved->insn, true, &taken);
	if (!taken.size) {
		assembler->move(out, moved, emitter->layout ? emitter->layout->bias : 0, to);
		return;
	}
	assembler->branch_unless(&taken, moved, 0);
	assembler->jump(&taken, 0);
	assembler->branch_unless(out, moved, assembly_here(out) + taken.size);
	call_stubs(emitter, &moved->insn, true, out);
	assembler->jump(out, to);
}

/* Where the code at that address of the file runs, in the process. */
static __u64 destination(const struct emitter *emitter, __u64 address)
{
	const struct windows *windows = &emitter->plan->windows;
	const struct window *window = windows_find(windows, address);
	struct assembly before = { 0 };

	if (!emitter->live)
		return 0;
	if (!window || !emitter->live[window - windows->items] ||
	    windows->insns.items[window->first].insn.flow == FLOW_CALL)
		return address + emitter->layout->bias;
	for (const struct moved_insn *moved = &windows->insns.items[window->first];
	     moved->insn.address + moved->insn.length <= address; moved++)
		write_insn(emitter, moved, 0, &before);
	return emitter->layout->trampolines + window->trampoline + before.size;
}

static void write_trampoline(const struct emitter *emitter, const struct window *window,
			     struct assembly *out)
{
	const struct moved_insn *moved = &emitter->plan->windows.insns.items[window->first];
	enum flow last = moved[window->count - 1].insn.flow;

	for (size_t i = 0; i < window->count; i++)
		write_insn(emitter, &moved[i], destination(emitter, moved[i].insn.target), out);
	if (last == FLOW_NEXT || last == FLOW_BRANCH)
		emitter->plan->assembler->jump(out, destination(emitter, window->end));
}

/* The windows that have a stub to call, and those that they need. */
static bool *find_live(const struct patch_plan *plan)
{
	const struct windows *windows = &plan->windows;
	bool *live = xcalloc(windows->count, sizeof(*live));
	VEC(size_t) pending = { 0 };

	vec_for(call, &windows->calls) {
		if (is_called(plan, call))
			*vec_push(&pending) = windows_find(windows, call->address) - windows->items;
	}
	while (pending.count) {
		size_t index = pending.items[--pending.count];

		if (live[index])
			continue;
		live[index] = true;
		vec_for(needed, &windows->items[index].needs)
			*vec_push(&pending) = *needed;
	}
	vec_free(&pending);
	return live;
}

static int choose_windows(struct binary *binary, pid_t pid, struct patch_points *points,
			  struct patch_plan *plan)
{
	AUTO(image_freep) struct image *image = NULL;
	AUTO(symbols_clear) struct symbols symbols = { 0 };
	AUTO(extents_clear) struct extents extents = { 0 };
	AUTO(code_map_clear) struct code_map map = { 0 };
	int err = image_open(binary, pid, &image);

	if (err)
		return err;
	symbols_read(image, &symbols);
	extents_init(&extents, image, &symbols);
	if (!code_map_init(&map, &extents, points))
		return log_err(-EIO, "cannot read %s: is it being rebuilt?", binary->path);
	windows_choose(&map, points, &plan->windows);
	plan->assembler = image->is_x86 ? &x86_assembler : &arm64_assembler;
	return 0;
}

int patch_plan_new(struct binary *binary, pid_t pid, struct patch_points *points,
		   struct patch_plan **out)
{
	AUTO(patch_plan_freep) struct patch_plan *plan = xcalloc(1, sizeof(*plan));
	int err = choose_windows(binary, pid, points, plan);

	if (err)
		return err;
	plan->binary = binary;
	plan->points = points;
	vec_for(window, &plan->windows) {
		struct assembly largest = { 0 };

		write_trampoline(&(struct emitter){ .plan = plan }, window, &largest);
		window->trampoline = plan->size;
		plan->size += roundup(largest.size, TRAMPOLINE_ALIGNMENT);
	}
	*out = take_ptr(plan);
	return 0;
}

void patch_plan_free(struct patch_plan *plan)
{
	if (!plan)
		return;
	windows_clear(&plan->windows);
	free(plan);
}

size_t patch_plan_size(const struct patch_plan *plan)
{
	return plan->size;
}

static struct assembly begin_edit(const struct emitter *emitter, __u64 address,
				  struct patch_code *code)
{
	struct code_edit *edit = vec_push(&code->edits);

	edit->address = address + emitter->layout->bias;
	vec_for(segment, &emitter->plan->binary->segments) {
		if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_filesz)
			edit->offset = segment->p_offset + address - segment->p_vaddr;
	}
	return (struct assembly){ .bytes = edit->bytes, .address = edit->address };
}

/* The bytes of a window past its jump stay as they are. */
static bool write_edits(const struct emitter *emitter, const struct window *window,
			struct patch_code *code)
{
	const struct patch_plan *plan = emitter->plan;
	struct assembly out = begin_edit(emitter, window->start, code);

	if (window->relay) {
		x86_short_jump(&out, window->relay + emitter->layout->bias);
		code->edits.items[code->edits.count - 1].size = out.size;
		out = begin_edit(emitter, window->relay, code);
	}
	plan->assembler->enter(&out, &plan->windows.insns.items[window->first].insn,
			       emitter->layout->trampolines + window->trampoline);
	code->edits.items[code->edits.count - 1].size = out.size;
	return !out.out_of_reach;
}

static int compare_edits(const void *a, const void *b)
{
	return COMPARE(((const struct code_edit *)a)->address,
		       ((const struct code_edit *)b)->address);
}

bool patch_emit(const struct patch_plan *plan, const struct patch_layout *layout,
		struct patch_code *code)
{
	AUTO_FREE bool *live = find_live(plan);
	const struct emitter emitter = { plan, layout, live };

	*code = (struct patch_code){ .trampolines = { xcalloc(plan->size, 1), 0, plan->size } };
	vec_for(window, &plan->windows) {
		struct assembly out = { .bytes = code->trampolines.items + window->trampoline,
					.address = layout->trampolines + window->trampoline };

		if (!live[window - plan->windows.items])
			continue;
		write_trampoline(&emitter, window, &out);
		code->trampolines.count = window->trampoline + out.size;
		if (out.out_of_reach || !(window->no_jump || write_edits(&emitter, window, code))) {
			patch_code_clear(code);
			return false;
		}
	}
	vec_sort(&code->edits, compare_edits);
	return true;
}

void patch_code_clear(struct patch_code *code)
{
	vec_free(&code->edits);
	vec_free(&code->trampolines);
}

__u64 patch_pc_in(const struct patch_plan *plan, const struct patch_layout *layout, __u64 pc)
{
	const struct window *window = windows_find(&plan->windows, pc - layout->bias);
	AUTO_FREE bool *live = NULL;

	if (!window || (window->start == pc - layout->bias && !window->no_jump))
		return pc;
	live = find_live(plan);
	return destination(&(struct emitter){ plan, layout, live }, pc - layout->bias);
}

__u64 patch_pc_out(const struct patch_plan *plan, const struct patch_layout *layout, __u64 pc)
{
	AUTO_FREE bool *live = NULL;

	vec_for(window, &plan->windows) {
		if (!window->relay || window->relay != pc - layout->bias)
			continue;
		live = find_live(plan);
		return live[window - plan->windows.items] ? window->start + layout->bias : pc;
	}
	return pc;
}
