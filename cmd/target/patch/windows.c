// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/windows.h"

#include <limits.h>

#include "target/elf/unwind_rules.h"

#define SHORT_REACH 127
/* Each branch that leads into a window needs a window too, and is slowed by two jumps. */
#define MAX_REDIRECTED 8
/* The most instructions that can be needed on one side of a point: one byte each, for two jumps. */
#define MAX_NEIGHBOURS (2 * X86_JUMP_BYTES)

/* What a window may resort to. Every point gets a try with less before any gets one with more. */
enum means {
	WITH_RELAY = 1 << 0,
	WITH_REDIRECT = 1 << 1, /* direct branches lead into it, and are moved too */
	WITH_HOST = 1 << 2, /* a window is made only to hold the relay */
	WITHOUT_JUMP = 1 << 3, /* nothing but moved branches leads to it */
};

/* Each outweighs any number of the one before. */
enum cost {
	COST_INSN = 1,
	COST_BRANCH = 1 << 6,
	COST_FAULT = 1 << 12, /* a signal handler would see an address in the trampoline */
};

struct span {
	__u64 start;
	__u64 end;
	__u64 relay;
	bool no_jump;
};

struct chooser {
	struct code_map *map;
	VEC(struct span) spans; /* a later one may take in earlier ones */
};

static bool has(const struct chooser *chooser, __u64 address, unsigned int marks)
{
	return code_map_at(chooser->map, address) & marks;
}

static bool decode(const struct chooser *chooser, __u64 address, struct insn *insn)
{
	struct registers registers = { 0 };

	return has(chooser, address, MARK_INSN) &&
	       image_decode(chooser->map->image, address, &registers, insn);
}

static bool decode_before(const struct chooser *chooser, __u64 address, struct insn *insn)
{
	for (unsigned int length = 1; length <= INSN_MAX_BYTES; length++) {
		if (decode(chooser, address - length, insn))
			return insn->length == length;
	}
	return false;
}

/* Whether the instruction's bytes serve nothing but to run it. */
static bool can_overwrite(const struct chooser *chooser, const struct insn *insn)
{
	unsigned int inside = MARK_INSN | MARK_BRANCHED | (insn->locked ? MARK_ENTERED : 0);

	for (unsigned int i = 0; i < insn->length; i++) {
		if (has(chooser, insn->address + i, MARK_PINNED | (i ? inside : 0)))
			return false;
	}
	return true;
}

/* Unwinders must find a return address in its function, and handlers a trap's address. */
static bool can_move(const struct chooser *chooser, const struct insn *insn)
{
	if (insn->flow == FLOW_CALL && chooser->map->image->is_x86)
		return false;
	if (has(chooser, insn->address, MARK_MOVED))
		return true;
	return !insn->bound && !insn->odd && !insn->landing_pad && insn->flow != FLOW_STOP &&
	       (insn->flow != FLOW_CALL || insn->target) &&
	       !(insn->may_fault && chooser->map->catches_faults) && can_overwrite(chooser, insn);
}

static size_t branches_to(const struct chooser *chooser, __u64 address)
{
	if (!has(chooser, address, MARK_BRANCHED) || has(chooser, address, MARK_JOINED))
		return 0;
	return code_map_first_branch(chooser->map, address + 1) -
	       code_map_first_branch(chooser->map, address);
}

/* Whether the instruction at `address` can share a window with the one before it. */
static bool can_join(const struct chooser *chooser, __u64 address, unsigned int means)
{
	return !has(chooser, address, MARK_ENTERED) &&
	       branches_to(chooser, address) <= (means & WITH_REDIRECT ? MAX_REDIRECTED : 0);
}

static unsigned int cost_of(const struct chooser *chooser, const struct insn *insn)
{
	if (has(chooser, insn->address, MARK_MOVED))
		return 0;
	return insn->may_fault ? COST_FAULT : COST_INSN;
}

/* Whether `size` bytes can be written at the start of the span, and over the padding after it. */
static bool has_room(const struct chooser *chooser, struct span span, unsigned int size)
{
	struct insn before;

	if (span.no_jump)
		return can_join(chooser, span.start, WITH_REDIRECT) &&
		       !(decode_before(chooser, span.start, &before) && insn_continues(&before));
	for (__u64 at = span.start; at < span.start + size; at++) {
		if (has(chooser, at, MARK_PINNED) ||
		    (at >= span.end && !has(chooser, at, MARK_SPARE)))
			return false;
	}
	return true;
}

/* A signal handler may unwind from a relay, by the rules for the code that stood there. */
static bool unwinds_alike(const struct chooser *chooser, __u64 start, __u64 relay)
{
	struct unwind_rules here, there;

	if (!unwind_rules_at(chooser->map->image, relay, &there))
		return true;
	return unwind_rules_at(chooser->map->image, start, &here) &&
	       here.cfa.base == there.cfa.base && here.cfa.offset == there.cfa.offset &&
	       here.cfa.loads == there.cfa.loads;
}

static __u64 find_relay(const struct chooser *chooser, struct span span)
{
	__u64 from = span.start + X86_SHORT_JUMP_BYTES;
	unsigned int spare = 0;

	for (__u64 at = from - SHORT_REACH - 1; at != from + SHORT_REACH + X86_JUMP_BYTES; at++) {
		bool own = at >= span.start && at < from;

		spare = has(chooser, at, MARK_SPARE) && !own ? spare + 1 : 0;
		if (spare >= X86_JUMP_BYTES &&
		    unwinds_alike(chooser, span.start, at + 1 - X86_JUMP_BYTES))
			return at + 1 - X86_JUMP_BYTES;
	}
	return 0;
}

static unsigned int jump_size(const struct chooser *chooser, unsigned int means)
{
	if (!chooser->map->image->is_x86)
		return sizeof(__u32);
	if (means & WITHOUT_JUMP)
		return 0;
	return means & WITH_RELAY ? X86_SHORT_JUMP_BYTES : X86_JUMP_BYTES;
}

/* The cheapest span around `insn` that has room for `size` bytes, and takes whole windows. */
static bool find_span(const struct chooser *chooser, struct insn insn, unsigned int size,
		      unsigned int means, struct span *best)
{
	unsigned int least = UINT_MAX;
	unsigned int cost_before = 0;
	struct insn first = insn;

	for (int before = 0; before < MAX_NEIGHBOURS && can_move(chooser, &first);
	     before += !has(chooser, first.address, MARK_MOVED)) {
		unsigned int cost = cost_before += cost_of(chooser, &first);
		struct insn last = insn;

		while (!has(chooser, first.address, MARK_JOINED) && cost < least) {
			struct span span = { .start = first.address,
					     .end = last.address + last.length,
					     .no_jump = !size };

			if (!has(chooser, span.end, MARK_JOINED) && has_room(chooser, span, size)) {
				least = cost;
				*best = span;
			}
			if ((span.end >= span.start + size &&
			     !has(chooser, span.end, MARK_JOINED)) ||
			    !can_join(chooser, span.end, means) ||
			    !decode(chooser, span.end, &last) || !can_move(chooser, &last))
				break;
			cost += cost_of(chooser, &last) +
				COST_BRANCH * branches_to(chooser, last.address);
		}
		cost_before += COST_BRANCH * branches_to(chooser, first.address);
		if (cost_before >= least || !can_join(chooser, first.address, means) ||
		    !decode_before(chooser, first.address, &first))
			break;
	}
	return least != UINT_MAX;
}

static void take(struct chooser *chooser, struct span span, unsigned int size)
{
	struct code_map *map = chooser->map;

	for (__u64 at = span.start; at < span.end; at++)
		code_map_set(
			map, at, 1,
			MARK_MOVED | (has(chooser, at, MARK_PINNED) ? 0 : MARK_SPARE) |
				(at > span.start && has(chooser, at, MARK_INSN) ? MARK_JOINED : 0));
	/* Also with no jump: what lies before must not run into a window that may make no edit. */
	code_map_unset(map, span.start, size ?: 1, MARK_SPARE);
	if (span.relay) {
		code_map_unset(map, span.relay, X86_JUMP_BYTES, MARK_SPARE);
		code_map_set(map, span.relay, X86_JUMP_BYTES, MARK_PINNED);
	}
	*vec_push(&chooser->spans) = span;
}

/* Moves instructions near `start` only so that a relay fits behind their own jump. */
static void make_host(struct chooser *chooser, struct span guest)
{
	struct span span;
	struct insn insn;

	for (__u64 at = guest.start - SHORT_REACH + MAX_NEIGHBOURS;
	     at != guest.start + SHORT_REACH - MAX_NEIGHBOURS; at++) {
		if (decode(chooser, at, &insn) &&
		    find_span(chooser, insn, 2 * X86_JUMP_BYTES, 0, &span) &&
		    (span.end <= guest.start || span.start >= guest.end) &&
		    unwinds_alike(chooser, guest.start, span.start + X86_JUMP_BYTES)) {
			take(chooser, span, X86_JUMP_BYTES);
			return;
		}
	}
}

/* The first branch into the span that is neither in it nor in a window; or 0. */
static __u64 unmoved_branch(const struct chooser *chooser, struct span span)
{
	const struct code_map *map = chooser->map;

	for (size_t i = code_map_first_branch(map, span.start + !span.no_jump);
	     i < map->branches.count && map->branches.items[i].to < span.end; i++) {
		__u64 from = map->branches.items[i].from;

		if ((from < span.start || from >= span.end) && !has(chooser, from, MARK_MOVED))
			return from;
	}
	return 0;
}

/*
 * Puts the instruction into a window. If it first needs a branch moved, it fails and sets `branch`.
 * Windows that turn out to serve no point are harmless, since they make no edit.
 */
static bool try_move(struct chooser *chooser, __u64 address, unsigned int means, __u64 *branch)
{
	unsigned int size = jump_size(chooser, means);
	struct insn insn;
	struct span span;

	*branch = 0;
	if (has(chooser, address, MARK_MOVED))
		return true;
	if (!decode(chooser, address, &insn) || !find_span(chooser, insn, size, means, &span))
		return false;
	*branch = unmoved_branch(chooser, span);
	if (*branch)
		return false;
	if (means & WITH_HOST && !find_relay(chooser, span))
		make_host(chooser, span);
	if (means & WITH_RELAY) {
		span.relay = find_relay(chooser, span);
		if (!span.relay || !has_room(chooser, span, size))
			return false;
	}
	take(chooser, span, size);
	return true;
}

static bool move(struct chooser *chooser, __u64 address, unsigned int means)
{
	__u64 branch, unused;

	while (!try_move(chooser, address, means, &branch)) {
		if (!branch || !(try_move(chooser, branch, 0, &unused) ||
				 try_move(chooser, branch, WITH_RELAY | WITH_HOST, &unused)))
			return false;
	}
	return true;
}

static bool is_target(const struct chooser *chooser, __u64 address)
{
	return has(chooser, address, MARK_BRANCHED | MARK_ENTERED);
}

static __u64 past_landing_pad(const struct chooser *chooser, __u64 address)
{
	struct insn insn;

	while (decode(chooser, address, &insn) && insn.landing_pad &&
	       !is_target(chooser, address + insn.length))
		address += insn.length;
	return address;
}

/*
 * How far an x86-64 instruction lowers the stack pointer, if it leaves the arguments alone and
 * cannot fault. Otherwise -1.
 */
static int pushes(const struct chooser *chooser, const struct insn *insn)
{
	const unsigned int callee_saved = 1 << 3 | 1 << 5 | 15 << 12; /* rbx, rbp, r12 to r15 */
	const __u8 *bytes = image_code(chooser->map->image, insn->address).bytes;
	const __u8 *end = bytes + insn->length;
	bool has_rex = (bytes[0] & 0xf0) == 0x40;

	if (insn->push)
		return sizeof(__u64);
	if (insn->length == 4 && !memcmp(bytes, "\x48\x83\xec", 3)) /* sub $n, %rsp */
		return (__s8)bytes[3];
	if (insn->length == 2U + has_rex && end[-2] == 0x89 && end[-1] >= 0xc0 && /* mov */
	    callee_saved >> ((end[-1] & 7) | (has_rex && bytes[0] & 1 ? 8 : 0)) & 1)
		return 0;
	return insn->length == 2 && !memcmp(bytes, "\x31\xc0", 2) ? 0 : -1; /* xor %eax, %eax */
}

/*
 * x86-64: a call of the trampoline replaces a call, and so pushes the same return address. That
 * also serves an entry that has too few bytes before its first call.
 */
static void replace_call(struct chooser *chooser, struct stub_call *call)
{
	struct stub_call later = *call;
	struct insn insn;

	while (decode(chooser, later.address, &insn) && insn.flow != FLOW_CALL) {
		int pushed = pushes(chooser, &insn);

		later.address += insn.length;
		later.pushed += pushed;
		if (pushed < 0 || later.pushed + 2 * sizeof(__u64) > X86_RED_ZONE ||
		    is_target(chooser, later.address))
			return;
	}
	if (!decode(chooser, later.address, &insn) || (!insn.target && !insn.rip_relative) ||
	    insn.length > X86_JUMP_BYTES + 1 || !can_overwrite(chooser, &insn))
		return;
	take(chooser, (struct span){ .start = insn.address, .end = insn.address + insn.length },
	     insn.length);
	*call = later;
}

static const char *explain(const struct chooser *chooser, __u64 address)
{
	struct insn insn;

	if (!decode(chooser, address, &insn))
		return "it is not certain that an instruction begins there";
	if (insn.may_fault && chooser->map->catches_faults)
		return "a fault in it may become an exception (-fnon-call-exceptions)";
	if (insn.landing_pad)
		return "it loops back to just after its landing pad, which must stay";
	if (!can_move(chooser, &insn))
		return "an instruction at its entry or exit works only at its own address";
	return "there is no room for a jump at its entry or at an exit";
}

static int compare_spans(const void *a, const void *b)
{
	const struct span *left = a;
	const struct span *right = b;

	return COMPARE(left->start, right->start) ?: COMPARE(right->end, left->end);
}

static int compare_calls(const void *a, const void *b)
{
	const struct stub_call *left = a;
	const struct stub_call *right = b;

	return COMPARE(left->address, right->address) ?: COMPARE(left->point, right->point);
}

static void add_window(const struct chooser *chooser, struct span span, struct windows *windows)
{
	struct window *window = vec_push(windows);
	struct insn insn;

	*window = (struct window){ .start = span.start,
				   .end = span.end,
				   .relay = span.relay,
				   .no_jump = span.no_jump,
				   .first = windows->insns.count };
	for (__u64 at = span.start; at < span.end && decode(chooser, at, &insn);
	     at += insn.length) {
		struct moved_insn *moved = vec_push(&windows->insns);

		moved->insn = insn;
		memcpy(moved->bytes, image_code(chooser->map->image, at).bytes, insn.length);
		window->count++;
	}
}

static void add_need(struct windows *windows, struct window *window, __u64 address)
{
	const struct window *needed = windows_find(windows, address);

	if (needed && needed != window)
		*vec_push(&window->needs) = needed - windows->items;
}

static void list_windows(struct chooser *chooser, struct windows *windows)
{
	const struct code_map *map = chooser->map;

	vec_sort(&chooser->spans, compare_spans);
	vec_for(span, &chooser->spans) {
		if (!windows->count || span->start >= windows->items[windows->count - 1].end)
			add_window(chooser, *span, windows);
	}
	vec_for(window, windows) {
		add_need(windows, window, window->relay);
		for (size_t i = code_map_first_branch(map, window->start + !window->no_jump);
		     i < map->branches.count && map->branches.items[i].to < window->end; i++)
			add_need(windows, window, map->branches.items[i].from);
	}
}

void windows_choose(struct code_map *map, struct patch_points *points, struct windows *windows)
{
	static const unsigned int tries[] = {
		0,
		WITH_RELAY,
		WITH_REDIRECT | WITHOUT_JUMP,
		WITH_REDIRECT,
		WITH_RELAY | WITH_HOST,
		WITH_RELAY | WITH_HOST | WITH_REDIRECT,
	};
	struct chooser chooser = { .map = map };
	size_t kept = 0;

	vec_for(point, points) {
		__u64 address = past_landing_pad(&chooser, code_map_address(map, point->offset));

		if (!point->refusal)
			*vec_push(&windows->calls) =
				(struct stub_call){ address, point - points->items, 0 };
	}
	for (size_t i = 0; i < (map->image->is_x86 ? ARRAY_SIZE(tries) : 1); i++) {
		vec_for(call, &windows->calls) {
			if (!move(&chooser, call->address, tries[i]) && tries[i] == WITH_RELAY)
				replace_call(&chooser, call);
		}
	}
	vec_for(call, &windows->calls) {
		if (has(&chooser, call->address, MARK_MOVED))
			windows->calls.items[kept++] = *call;
		else
			points->items[call->point].refusal = explain(&chooser, call->address);
	}
	windows->calls.count = kept;
	vec_sort(&windows->calls, compare_calls);
	list_windows(&chooser, windows);
	vec_free(&chooser.spans);
}

struct window *windows_find(const struct windows *windows, __u64 address)
{
	size_t after = vec_lower_bound(window, windows, window->start <= address);

	return after && address < windows->items[after - 1].end ? &windows->items[after - 1] : NULL;
}

void windows_clear(struct windows *windows)
{
	vec_for(window, windows)
		vec_free(&window->needs);
	vec_free(&windows->insns);
	vec_free(&windows->calls);
	vec_free(windows);
}
