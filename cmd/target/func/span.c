// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/span.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/names.h"
#include "base/text.h"
#include "target/code/arg_places.h"
#include "target/code/entry.h"
#include "target/code/plan.h"
#include "target/code/region.h"
#include "target/elf/debug_info.h"
#include "target/elf/line_starts.h"
#include "target/elf/usdt.h"
#include "uprobe_abi.h"

#define X86_NOP 0x90
#define ARM64_NOP 0xd503201f
/* A line of a function that is inlined all over a program. */
#define MAX_POINTS 4096

/* One POINT of a span, while its places are found. */
struct side {
	struct catalog *catalog;
	struct target *target;
	struct func_plan *plan;
	const struct arg_specs *specs;
	const char *text;
	bool is_end;
};

static char *full_name(const struct usdt_note *note)
{
	return xasprintf("%s:%s", note->provider, note->name);
}

int usdt_reject(const struct catalog *catalog, const char *wanted)
{
	const char *path = catalog->image->binary->path;
	AUTO(usdt_notes_clear) struct usdt_notes notes = {};
	AUTO(names_clear) struct names names = {};
	struct text_hint hint = { .word = wanted };

	usdt_read(catalog->image, &notes);
	vec_for(note, &notes) {
		AUTO_FREE char *name = full_name(note);

		text_hint_offer(&hint, names_intern(&names, name));
	}
	if (!notes.count)
		return log_err(-ENOENT, "%s has no USDT probes: use a build that has them", path);
	if (hint.best)
		return log_err(-ENOENT, "%s has no USDT probe '%s': did you mean '%s'?", path,
			       wanted, hint.best);
	return log_err(
		-ENOENT,
		"%s has no USDT probe '%s': 'bpfprof uprobe list' with %s:'%%*' shows them all",
		path, wanted, path);
}

static struct span_point *add_point(const struct side *side, const struct insn *insn)
{
	struct image *image = side->catalog->image;
	const struct extent *extent = extents_find(&side->catalog->extents, insn->address);
	struct span_point *point = vec_push(&side->plan->points);
	struct unwind_rules rules;

	*point = (struct span_point){
		.binary = binary_hold(image->binary),
		.offset = image_offset(image, insn->address),
		.function = extent ? extent->start : 0,
		.insn_class = insn->insn_class,
		.is_end = side->is_end,
		.goroutine = extent && extent->symbol && extent->symbol->goroutine,
	};
	/* The costs of INSN_RET are those of a call that ends where it begins. */
	if (insn->insn_class == INSN_RET && !side->is_end)
		point->insn_class = image->is_x86 ? INSN_STEPPED : INSN_EMULATED;
	if (!side->is_end && unwind_rules_at(image, insn->address, &rules))
		point->places.caller = arg_place_of_caller(&rules);
	side->plan->entry_calls |= insn->flow == FLOW_CALL;
	return point;
}

/* A probe anywhere but on the probe's own nop would change what the program does. */
static const char *check_usdt(struct catalog *catalog, const struct usdt_note *note,
			      struct insn *insn)
{
	struct image *image = catalog->image;
	struct extent *extent = extents_find(&catalog->extents, note->address);
	struct code code = image_code(image, note->address);
	struct registers registers = { 0 };
	const __u32 arm64_nop = ARM64_NOP;

	if (!image_decode(image, note->address, &registers, insn) ||
	    (image->is_x86 ? *code.bytes != X86_NOP && !insn->padding
			   : memcmp(code.bytes, &arm64_nop, sizeof(arm64_nop)) != 0) ||
	    (extent && !region_of(image, extent)->doubt &&
	     !region_has_boundary(extent, note->address)))
		return "its note does not point at a nop; the file may have been rewritten since it was linked";
	if (note->semaphore && !usdt_semaphore_offset(image, note))
		return "its semaphore is not in the file's writable data, so it cannot be switched on";
	return NULL;
}

/* The source file that the code at that address was compiled from, or NULL. */
static const char *source_at(struct catalog *catalog, __u64 address)
{
	const struct extent *extent = extents_find(&catalog->extents, address);
	struct debug_unit unit;

	if (extent && extent->symbol && extent->symbol->source)
		return extent->symbol->source;
	if (!debug_info_unit_at(catalog->image, address, "static variables may be null", &unit))
		return NULL;
	return dwarf_diename(&unit.tree);
}

/* This leaves the id alone: a variable that has a symbol is shared, and identifies no run. */
static void place_operands(const struct side *side, const struct usdt_note *note,
			   struct arg_places *places)
{
	AUTO_FREE char *operands = usdt_resolve_symbols(side->catalog->image, note,
							source_at(side->catalog, note->address));
	struct arg_places resolved = {};

	arg_places_of_usdt(operands, note->address, side->specs, &resolved);
	memcpy(places->args, resolved.args, sizeof(places->args));
}

/* Returns why the place cannot be probed, or NULL. */
static const char *add_usdt_point(const struct side *side, const struct usdt_note *note)
{
	struct insn insn;
	const char *why = check_usdt(side->catalog, note, &insn);
	struct span_point *point = why ? NULL : add_point(side, &insn);

	if (!point)
		return why;
	point->is_usdt = true;
	point->semaphore = note->semaphore ? usdt_semaphore_offset(side->catalog->image, note) : 0;
	point->place = SPAN_PLACE(side->plan->points.count, 0);
	arg_places_of_usdt(note->operands, note->address, &(struct arg_specs){}, &point->places);
	if (!side->is_end && side->specs->count)
		place_operands(side, note, &point->places);
	return NULL;
}

static void note_unreadable_operands(const struct side *side, const struct usdt_note *note)
{
	size_t count = usdt_count_operands(note->operands);
	AUTO_FREE char *why = xasprintf(
		"%s has %zu, of which only integers can be, and a variable only if the file has its symbol",
		side->text, count);

	if (!side->is_end)
		arg_places_note_missing(
			&side->plan->points.items[side->plan->points.count - 1].places, side->specs,
			why, &side->target->notes);
}

static int add_usdt(const struct side *side)
{
	AUTO(usdt_notes_clear) struct usdt_notes notes = {};
	size_t before = side->plan->points.count;

	usdt_read(side->catalog->image, &notes);
	vec_for(note, &notes) {
		AUTO_FREE char *name = full_name(note);
		const char *why;

		if (strcmp(name, side->text + 1) != 0)
			continue;
		why = add_usdt_point(side, note);
		if (why)
			return log_err(-EOPNOTSUPP, "cannot probe %s: %s", side->text, why);
		note_unreadable_operands(side, note);
	}
	return side->plan->points.count > before ? 0 : usdt_reject(side->catalog, side->text + 1);
}

static int add_line(const struct side *side)
{
	const char *colon = strrchr(side->text, ':');
	AUTO_FREE char *file = xcheck(strndup(side->text, colon - side->text));
	AUTO(line_starts_clear) struct line_starts starts = {};
	struct catalog *catalog = side->catalog;
	int err = line_starts_find(catalog->image, file, (int)strtol(colon + 1, NULL, 10), &starts);
	__u32 copy = 0;

	if (err)
		return err;
	if (starts.count > MAX_POINTS)
		return log_err(-E2BIG,
			       "%s is in %zu places, and the limit is %d: name a line of a caller",
			       side->text, starts.count, MAX_POINTS);
	vec_for(start, &starts) {
		bool is_part = start > starts.items && start->copy == start[-1].copy;
		struct entry entry;
		const char *why = entry_choose_inside(
			catalog->image, extents_find(&catalog->extents, start->address),
			start->address, &entry);

		if (why)
			return log_err(-EOPNOTSUPP,
				       "cannot probe %s at %#llx: %s; name another line",
				       side->text, start->address, why);
		copy += !is_part;
		add_point(side, &entry.insn)->place = SPAN_PLACE(copy, start - starts.items);
		side->plan->loops |= is_part && !side->is_end;
		if (start->is_optimized)
			notes_add(
				&side->target->notes, NOTE_OPTIMIZED_LINE,
				"the code is optimized, so a line's work may lie outside the span, and some of its runs be missed or seen twice; USDT probes are exact");
	}
	if (!side->is_end)
		arg_places_note_missing(&(struct arg_places){}, side->specs,
					"a span that begins at a line has none",
					&side->target->notes);
	return 0;
}

static void describe(struct target *target, struct func_plan *plan, const struct image *image)
{
	const struct span_point *first = plan->points.items;

	target->named = true;
	target->binary = xstrdup(image->binary->path);
	target->build_id = xstrdup(image->build_id);
	if (!first)
		return;
	target->offset = plan->entry = first->offset;
	plan->entry_class = first->insn_class;
}

static int compare_points(const void *a, const void *b)
{
	const struct span_point *left = a;
	const struct span_point *right = b;

	return COMPARE(left->is_end, right->is_end) ?: COMPARE(left->offset, right->offset);
}

/* A hit ends a run before it begins one, which is right only where the two points are one. */
static int check_apart(const struct span_selector *span, struct func_plan *plan)
{
	vec_sort(&plan->points, compare_points);
	if (!strcmp(span->points[0].glob, span->points[1].glob))
		return 0;
	vec_for(end, &plan->points) {
		const struct span_point key = { .offset = end->offset };
		const struct span_point *begin =
			end->is_end ? vec_find_first(&plan->points, &key, compare_points) : NULL;

		if (begin && begin->binary == end->binary)
			return log_err(
				-EUSAGE,
				"%s and %s begin at the same instruction, so nothing lies between them: name lines that are further apart",
				span->points[0].glob, span->points[1].glob);
	}
	return 0;
}

static bool is_in_one_function(const struct func_plan *plan)
{
	const struct span_point *begin = plan->points.items;

	vec_for(end, &plan->points) {
		if (end->is_end && !end->is_usdt && !begin->is_usdt &&
		    end->binary == begin->binary && end->function == begin->function)
			return true;
	}
	return false;
}

int span_add(const struct span_selector *span, struct catalog *const files[2],
	     const struct arg_specs *specs, struct targets *targets)
{
	AUTO_FREE char *name = xasprintf("%s..%s", span->points[0].glob, span->points[1].glob);
	struct target *target = targets_add(targets, &span_kind, name);
	struct func_plan *plan = plan_new(files[0]->image->binary, target);
	int err = 0;

	for (size_t i = 0; !err && i < 2; i++) {
		const struct side side = { files[i], target, plan, specs, span->points[i].glob, i };

		err = *side.text == '%' ? add_usdt(&side) : add_line(&side);
	}
	err = err ?: check_apart(span, plan);
	plan->in_one_function = is_in_one_function(plan);
	describe(target, plan, files[0]->image);
	return err;
}

size_t usdt_add_matches(struct catalog *catalog, const char *glob, struct targets *targets)
{
	AUTO(usdt_notes_clear) struct usdt_notes notes = {};
	struct side side = { catalog, .specs = &(struct arg_specs){} };
	size_t before = targets->count;

	usdt_read(catalog->image, &notes);
	vec_for(note, &notes) {
		AUTO_FREE char *name = xasprintf("%%%s:%s", note->provider, note->name);
		const char *why;

		if (fnmatch(glob, name + 1, 0))
			continue;
		if (!side.target || strcmp(side.target->name, name) != 0) {
			side.target = targets_add(targets, &usdt_kind, name);
			side.plan = plan_new(catalog->image->binary, side.target);
			side.plan->usdt_arg_count = usdt_count_operands(note->operands);
		}
		why = add_usdt_point(&side, note);
		side.target->error = side.target->error ?: xstrdup(why);
	}
	for (size_t i = before; i < targets->count; i++)
		describe(targets->items[i], targets->items[i]->detail, catalog->image);
	return targets->count - before;
}

const struct target_kind span_kind = {
	.name = "span",
	.code = CODE_USER,
	.method = METHOD_UPROBE,
	.is_span = true,
};

const struct target_kind usdt_kind = { .name = "usdt", .code = CODE_USER, .is_span = true };
