// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/code_map.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "target/code/entry.h"
#include "target/code/parts.h"
#include "target/code/references.h"
#include "target/code/region.h"
#include "target/elf/cfi.h"
#include "target/elf/usdt.h"
#include "target/patch/signals.h"

/* No window for an entry reaches further. */
#define PROLOGUE_MAX_BYTES 16
#define MARK_TARGET (MARK_BRANCHED | MARK_ENTERED)

/* As the kernel reads it. */
struct rseq_section {
	__u64 version_and_flags;
	__u64 start;
	__u64 size;
	__u64 abort;
};

unsigned int code_map_at(const struct code_map *map, __u64 address)
{
	struct code code = image_code(map->image, address);

	return code.size ? map->marks[code.bytes - map->image->bytes] : 0;
}

static void change(struct code_map *map, __u64 address, __u64 size, __u8 set, __u8 unset)
{
	struct code code = image_code(map->image, address);

	for (size_t i = 0; i < MIN(size, code.size); i++) {
		__u8 *marks = &map->marks[code.bytes + i - map->image->bytes];

		if ((*marks | set) & MARK_WANTED)
			*marks = (*marks | set) & ~unset;
	}
}

void code_map_set(struct code_map *map, __u64 address, __u64 size, unsigned int marks)
{
	change(map, address, size, marks, 0);
}

void code_map_unset(struct code_map *map, __u64 address, __u64 size, unsigned int marks)
{
	change(map, address, size, 0, marks);
}

size_t code_map_first_branch(const struct code_map *map, __u64 address)
{
	return vec_lower_bound(branch, &map->branches, branch->to < address);
}

__u64 code_map_address(const struct code_map *map, __u64 offset)
{
	vec_for(segment, &map->image->segments) {
		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz)
			return segment->p_vaddr + offset - segment->p_offset;
	}
	return 0;
}

static void mark_entered(void *context, __u64 address)
{
	struct code_map *map = context;

	if (address >= map->low && address < map->high)
		code_map_set(map, address, 1, MARK_ENTERED);
}

static struct mapped_function *function_at(const struct code_map *map, __u64 address)
{
	size_t after = vec_lower_bound(other, &map->functions, other->extent->start <= address);
	struct mapped_function *function = after ? &map->functions.items[after - 1] : NULL;

	return function && address < function->extent->end ? function : NULL;
}

static void relate(struct code_map *map, struct extent *extent)
{
	if (extent && !extent->related) {
		extent->related = true;
		*vec_push(&map->related) = extent;
	}
}

/* The length of the nop or int3 at `address`, or 0. */
static unsigned int padding_at(const struct image *image, __u64 address)
{
	struct registers registers = { 0 };
	struct insn insn;

	if (!image->is_x86 || !image_decode(image, address, &registers, &insn))
		return 0;
	return insn.padding || *image_code(image, address).bytes == 0xcc ? insn.length : 0;
}

static void want(struct code_map *map, struct extent *extent)
{
	__u64 end;

	if (!extent || extent->related)
		return;
	relate(map, extent);
	vec_push(&map->functions)->extent = extent;
	for (end = extent->end; end < extent->end + PADDING_MAX_BYTES;) {
		unsigned int length = padding_at(map->image, end);

		if (!length || extents_find(map->extents, end + length - 1))
			break;
		end += length;
	}
	map->low = MIN(map->low, extent->start);
	map->high = MAX(map->high, end);
	code_map_set(map, extent->start, end - extent->start, MARK_WANTED);
	mark_entered(map, extent->start);
}

static void add_branch(struct code_map *map, const struct insn *insn)
{
	if (insn->flow == FLOW_CALL) {
		mark_entered(map, insn->target);
	} else if (code_map_at(map, insn->target)) {
		code_map_set(map, insn->target, 1, MARK_BRANCHED);
		*vec_push(&map->branches) = (struct branch){ insn->address, insn->target };
	}
}

/*
 * Takes the bytes at `table` for distances from there to labels, as long as they can be. A case
 * that cannot happen may lead to the end of its function.
 */
static bool read_table(struct code_map *map, __u64 table, __u64 end, size_t width)
{
	struct code data = image_data(map->image, table);
	size_t at;

	for (at = 0; at + width <= MIN(data.size, end - table); at += width) {
		struct extent *extent, *before;
		__s32 distance;
		__u64 label;

		memcpy(&distance, data.bytes + at, sizeof(distance));
		label = table + distance;
		if (!distance || !image_code(map->image, label - 1).size)
			break;
		extent = extents_find(map->extents, label);
		before = extents_find(map->extents, label - 1);
		if (extent ? !region_of(map->image, extent)->doubt &&
				     !region_has_boundary(extent, label)
			   : !before)
			break;
		mark_entered(map, label);
		relate(map, extent);
	}
	return at;
}

static int compare_tables(const void *a, const void *b)
{
	return COMPARE(((const struct table *)a)->address, ((const struct table *)b)->address);
}

/* Tables often lie side by side, and the entries of one would pass for more of the one before. */
static void read_tables(struct code_map *map)
{
	bool is_table = false;

	vec_sort(&map->tables, compare_tables);
	vec_for(table, &map->tables) {
		if (table == map->tables.items || table->address != table[-1].address) {
			size_t next = vec_lower_bound(other, &map->tables,
						      other->address <= table->address);
			__u64 end = next < map->tables.count ? map->tables.items[next].address
							     : UINT64_MAX;

			is_table = read_table(map, table->address, end, sizeof(__s32));
			read_table(map, table->address, end, sizeof(__s64));
		}
		table->user->has_table |= is_table;
	}
	vec_free(&map->tables);
}

/* Code at a fixed address can hold a label as a constant, in an instruction of any kind. */
static void read_constants(struct code_map *map, const struct extent *extent,
			   const struct insn *insn, struct mapped_function *function)
{
	const __u8 *bytes = image_code(map->image, insn->address).bytes;

	for (size_t at = insn->operands_at; at + sizeof(__u32) <= insn->length; at++) {
		__u32 label;

		memcpy(&label, bytes + at, sizeof(label));
		if (label > extent->start && label < extent->end &&
		    region_has_boundary(extent, label)) {
			mark_entered(map, label);
			function->takes_label = true;
		}
	}
}

static void read_reference(struct code_map *map, const struct extent *extent,
			   const struct insn *insn, struct mapped_function *function)
{
	mark_entered(map, insn->ref);
	function->has_table |= insn->ref_kind == REF_TABLE;
	if (insn->ref_kind == REF_LOAD)
		code_map_set(map, insn->ref, 1, MARK_PINNED);
	if (insn->ref_kind != REF_ADDRESS || !map->image->is_x86)
		return;
	function->takes_start |= insn->ref == extent->start;
	function->takes_label |= insn->ref > extent->start && insn->ref < extent->end;
	*vec_push(&map->tables) = (struct table){ insn->ref, function };
}

/* The parts of a function may lead into each other by tables, so all that it jumps to is read. */
static void read_extent(struct code_map *map, struct extent *extent)
{
	struct mapped_function *function = function_at(map, extent->start);
	struct registers registers = { 0 };
	struct insn insn;

	if (!function || function->extent != extent)
		function = &map->unwanted;
	region_of(map->image, extent);
	for (__u64 at = extent->start; at < extent->end; at++) {
		if (!region_has_boundary(extent, at) ||
		    !image_decode(map->image, at, &registers, &insn))
			continue;
		if (insn.target)
			add_branch(map, &insn);
		if (insn.target && insn.flow != FLOW_CALL &&
		    (insn.target < extent->start || insn.target >= extent->end))
			relate(map, extents_find(map->extents, insn.target));
		if (insn.ref_kind)
			read_reference(map, extent, &insn, function);
		if (map->image->fixed_address && map->image->is_x86 && !insn.target)
			read_constants(map, extent, &insn, function);
		function->has_call |= insn.flow == FLOW_CALL;
		function->has_indirect |= insn.flow == FLOW_INDIRECT;
		function->has_computed |= insn.flow == FLOW_INDIRECT && insn.computed;
		if (!insn_continues(&insn) || insn.flow == FLOW_CALL)
			registers.sums = 0;
		at += insn.length - 1;
	}
}

static bool wants_reference(void *context, const struct insn *guess)
{
	const struct code_map *map = context;
	__u64 to = guess->target ?: guess->ref;
	const struct mapped_function *function = code_map_at(map, to) ? function_at(map, to) : NULL;

	if (!function)
		return code_map_at(map, to);
	if (guess->address >= function->extent->start && guess->address < function->extent->end)
		return false;
	/* A jump to the start may come from the function that this is a part of. */
	return to != function->extent->start ||
	       (map->image->is_x86 && guess->target && guess->flow != FLOW_CALL);
}

static void add_reference(void *context, const struct insn *insn, struct extent *source)
{
	struct code_map *map = context;
	struct mapped_function *function = function_at(map, insn->ref);

	if (source && insn->target && insn->flow != FLOW_CALL) {
		relate(map, source);
		return;
	}
	mark_entered(map, insn->target ?: insn->ref);
	if (source && insn->ref_kind == REF_LOAD)
		code_map_set(map, insn->ref, 1, MARK_PINNED);
	/* libc's cancellation and HotSpot's SafeFetch compare a signal's address with such labels.
	 */
	if (insn->ref_kind == REF_ADDRESS && function && insn->ref != function->extent->start &&
	    region_has_boundary(function->extent, insn->ref))
		function->refusal =
			"other code holds an address inside it, and may depend on what runs there";
}

static void refuse_range(struct code_map *map, __u64 start, __u64 end, const char *refusal)
{
	vec_for(function, &map->functions) {
		if (function->extent->end > start && function->extent->start < end)
			function->refusal = refusal;
	}
}

/* Labels of assembly have symbols too. */
static void mark_symbols(struct code_map *map)
{
	Dwfl_Module *module = map->image->module;
	int count = dwfl_module_getsymtab(module);
	__u64 hashed_start = 0, hashed_end = 0;
	GElf_Addr address;
	GElf_Sym symbol;

	for (int i = 1; i < count; i++) {
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);

		if (!name || GELF_ST_TYPE(symbol.st_info) == STT_TLS)
			continue;
		mark_entered(map, address);
		if (!strcmp(name, "BORINGSSL_bcm_text_start"))
			hashed_start = address;
		else if (!strcmp(name, "BORINGSSL_bcm_text_end"))
			hashed_end = address;
	}
	refuse_range(map, hashed_start, hashed_end,
		     "the FIPS module checks a hash of its code in memory");
}

/* A debugger writes its breakpoint over a USDT probe's nop. */
static void mark_notes_and_relocations(struct code_map *map)
{
	struct image *image = map->image;
	AUTO(usdt_notes_clear) struct usdt_notes notes = { 0 };

	usdt_read(image, &notes);
	vec_for(note, &notes)
		mark_entered(map, note->address);
	image_relocate(image);
	vec_for(relocation, &image->relocations)
		mark_entered(map, relocation->value);
}

/*
 * The kernel restarts a sequence only if it interrupts it within its range, which the instruction
 * before it announces. It checks a signature before the abort handler, which may look like a nop.
 */
static void pin_restartable_sequences(struct code_map *map)
{
	struct image *image = map->image;
	struct rseq_section section;
	GElf_Shdr header;
	struct code data;

	if (!image_section(image->elf, "__rseq_cs", &header))
		return;
	data = image_data(image, header.sh_addr);
	for (size_t at = 0; at + sizeof(section) <= MIN(data.size, header.sh_size);
	     at += sizeof(section)) {
		__u64 address = data.address + at;
		__u64 start = image_pointer(image, address + offsetof(struct rseq_section, start));
		__u64 abort = image_pointer(image, address + offsetof(struct rseq_section, abort));
		const struct mapped_function *function = function_at(map, start);

		memcpy(&section, data.bytes + at, sizeof(section));
		if (function)
			code_map_set(map, start - 1,
				     MIN(section.size, function->extent->end - start) + 1,
				     MARK_PINNED);
		code_map_set(map, abort - sizeof(__u32), sizeof(__u32), MARK_PINNED);
	}
}

static bool is_sigreturn(const struct image *image, const struct extent *extent)
{
	static const char x86[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"; /* mov $15, %rax; syscall */
	static const char arm64[] = "\x68\x11\x80\xd2\x01\0\0\xd4"; /* mov x8, #139; svc #0 */

	return memmem(image_code(image, extent->start).bytes, extent->end - extent->start,
		      image->is_x86 ? x86 : arm64,
		      (image->is_x86 ? sizeof(x86) : sizeof(arm64)) - 1);
}

static const char *refusal_by_name(const char *name)
{
	static const char cancels[] =
		"pthread_cancel() may act on a thread at any of its instructions";
	static const struct {
		const char *glob;
		const char *refusal;
	} known[] = {
		{ "Builtins_*", "V8 copies its builtins to another address" },
		{ "SafeFetch*_impl", "HotSpot recovers from its faults by their address" },
		{ "__*able_asynccancel", cancels },
		{ "__syscall_cancel_arch", cancels },
		{ "__syscall_cp_asm", cancels },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (!fnmatch(known[i].glob, name, 0))
			return known[i].refusal;
	}
	return NULL;
}

static const char *file_refusal(struct image *image)
{
	if (image->binary->is_go)
		return "Go's runtime looks up every address that a signal interrupts";
	if (image->patches_code)
		return ENTRY_PATCHES_CODE;
	if (signals_cancel_with_cleanups(image))
		return "its file uses pthread_setcanceltype(), and a thread that is cancelled in a patch would skip its destructors";
	return NULL;
}

static const char *function_refusal(struct image *image, struct extent *extent)
{
	if (region_of(image, extent)->doubt)
		return "its code cannot be told from data with certainty";
	if (is_sigreturn(image, extent))
		return "it returns from signal handlers, and unwinders know it by its bytes";
	return extent->symbol ? refusal_by_name(extent->symbol->name) : NULL;
}

static bool has_any(const struct code_map *map, __u64 address, __u64 size, unsigned int marks)
{
	while (size && !(code_map_at(map, address + size - 1) & marks))
		size--;
	return size;
}

/* False if there is code that nothing is seen to lead to. */
static bool mark_instructions(struct code_map *map, const struct extent *extent)
{
	struct registers registers = { 0 };
	bool explained = true;
	bool runs = true;
	struct insn insn;

	for (__u64 at = extent->start;
	     at < extent->end || (code_map_at(map, at) && !function_at(map, at));
	     at += insn.length) {
		insn.length = 1;
		if ((at < extent->end && !region_has_boundary(extent, at)) ||
		    !image_decode(map->image, at, &registers, &insn))
			continue;
		runs |= has_any(map, at, insn.length, MARK_TARGET | MARK_PINNED);
		if (!runs && padding_at(map->image, at)) {
			code_map_set(map, at, insn.length, MARK_SPARE);
			continue;
		}
		if (at >= extent->end)
			break;
		explained &= runs || insn.flow == FLOW_STOP;
		code_map_set(map, at, 1, MARK_INSN | (runs ? 0 : MARK_ENTERED));
		runs = insn_continues(&insn);
	}
	return explained;
}

/* The address of the last instruction at the function's start that makes room on the stack. */
static __u64 prologue_end(const struct image *image, const struct extent *extent)
{
	struct registers registers = { 0 };
	__u64 last = extent->start;
	struct insn insn;

	for (__u64 at = last; at < extent->start + PROLOGUE_MAX_BYTES &&
			      image_decode(image, at, &registers, &insn) && insn.flow == FLOW_NEXT;
	     at += insn.length) {
		if (insn.stack_change == STACK_GROWS)
			last = at;
	}
	return last;
}

/* A computed jump may lead anywhere, except to where the frame is half built or half given up. */
static void enter_everywhere(struct code_map *map, const struct extent *extent)
{
	struct registers registers = { 0 };
	bool shrinking = false;
	struct insn insn;

	code_map_unset(map, extent->start, extent->end - extent->start, MARK_SPARE);
	for (__u64 at = prologue_end(map->image, extent) + 1; at < extent->end; at++) {
		bool shrinks;

		if (!(code_map_at(map, at) & MARK_INSN) ||
		    !image_decode(map->image, at, &registers, &insn))
			continue;
		shrinks = insn.stack_change == STACK_MAY_SHRINK;
		if (!shrinking || (!shrinks && insn.flow != FLOW_RET))
			mark_entered(map, at);
		shrinking = shrinks;
	}
}

/* Whether it may have a landing pad, or be led into by a table, that the search has missed. */
static bool may_hide_entries(struct code_map *map, const struct mapped_function *function)
{
	return function->has_call || (function->has_indirect && !function->has_table) ||
	       extent_is_part(map->extents, function->extent);
}

static void mark_function(struct code_map *map, const struct mapped_function *function)
{
	const struct extent *extent = function->extent;
	bool computes = (function->has_indirect && function->takes_label) ||
			(function->has_computed && (function->takes_start || !function->has_table));

	if (function->refusal) {
		code_map_set(map, extent->start, extent->end - extent->start, MARK_PINNED);
		return;
	}
	if (!mark_instructions(map, extent) && map->image->is_x86)
		computes |= may_hide_entries(map, function);
	if (computes && map->image->is_x86)
		enter_everywhere(map, extent);
}

static int compare_functions(const void *a, const void *b)
{
	return COMPARE(((const struct mapped_function *)a)->extent->start,
		       ((const struct mapped_function *)b)->extent->start);
}

static int compare_branches(const void *a, const void *b)
{
	return COMPARE(((const struct branch *)a)->to, ((const struct branch *)b)->to);
}

static bool find_targets(struct code_map *map, const struct patch_points *points)
{
	struct reference_scan scan = { .low = map->low,
				       .high = map->high,
				       .wants = wants_reference,
				       .found = add_reference,
				       .found_pointer = mark_entered,
				       .context = map };
	const char *refusal = file_refusal(map->image);

	vec_for(function, &map->functions)
		function->refusal = refusal ?: function_refusal(map->image, function->extent);
	if (!references_scan(map->extents, &scan))
		return false;
	vec_for(point, points)
		relate(map, extents_find(map->extents, code_map_address(map, point->function)));
	while (map->related.count) {
		while (map->related.count)
			read_extent(map, map->related.items[--map->related.count]);
		read_tables(map);
	}
	vec_sort(&map->branches, compare_branches);
	cfi_for_landing_pads(map->image, mark_entered, map);
	mark_symbols(map);
	mark_notes_and_relocations(map);
	pin_restartable_sequences(map);
	map->catches_faults = signals_become_exceptions(map->extents);
	return true;
}

static const char *point_refusal(const struct code_map *map, const struct patch_point *point)
{
	__u64 address = code_map_address(map, point->offset);
	const struct mapped_function *function = function_at(map, address);

	if (!function)
		return "neither its symbol nor an unwind record gives its size";
	if (function->refusal)
		return function->refusal;
	if (!(code_map_at(map, address) & MARK_INSN))
		return "it is not certain that an instruction begins there";
	if (!point->if_taken && entry_is_in_exclusive_pair(map->image, function->extent, address))
		return ENTRY_IN_ATOMIC;
	return NULL;
}

bool code_map_init(struct code_map *map, struct extents *extents, struct patch_points *points)
{
	const struct extent *last = NULL;

	*map = (struct code_map){ .image = extents->image, .extents = extents, .low = UINT64_MAX };
	map->marks = xcalloc(map->image->size, 1);
	vec_for(point, points)
		extents_assume(extents, code_map_address(map, point->function));
	vec_for(point, points) {
		struct extent *extent = extents_find(extents, code_map_address(map, point->offset));

		if (!extent || extent == last)
			continue;
		/* The padding after the function before is the nearest to an entry. */
		if (map->image->is_x86)
			want(map, extents_before(extents, extent));
		want(map, extent);
		last = extent;
	}
	vec_sort(&map->functions, compare_functions);
	if (map->functions.count && !find_targets(map, points))
		return false;
	vec_for(function, &map->functions)
		mark_function(map, function);
	vec_for(point, points)
		point->refusal = point_refusal(map, point);
	return true;
}

void code_map_clear(struct code_map *map)
{
	free(map->marks);
	vec_free(&map->functions);
	vec_free(&map->branches);
	vec_free(&map->related);
}
