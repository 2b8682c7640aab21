// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/signals.h"

#include <sys/param.h>

#include "target/code/references.h"
#include "target/code/region.h"

/* A handler may leave the throw to its cold part, and that to a helper. */
#define MAX_DEPTH 2
#define STUB_ALIGNMENT 8

struct search {
	struct extents *extents;
	VEC(__u64) setters; /* of handlers: the functions, their stubs and their words in the GOT */
	bool found;
};

static bool sets_handlers(const char *name)
{
	return name && (!strcmp(name, "sigaction") || !strcmp(name, "signal") ||
			!strcmp(name, "__sysv_signal"));
}

static bool is_throw(const char *name)
{
	return name && !strcmp(name, "__cxa_throw");
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it */
static bool only_throws(struct extents *extents, struct extent *extent, int depth)
{
	struct image *image = extents->image;
	struct registers registers = { 0 };
	struct insn insn;

	if (!extent || depth > MAX_DEPTH || image_is_stub(image, extent->start))
		return false;
	vec_for(edge, &region_of(image, extent)->edges) {
		if (edge->flow == FLOW_RET)
			return false;
	}
	for (__u64 at = extent->start;
	     at < extent->end && image_decode(image, at, &registers, &insn); at += insn.length) {
		struct extent *callee = insn.target ? extents_find(extents, insn.target) : NULL;

		if ((insn.flow == FLOW_CALL && is_throw(image_import(image, insn.target ?: at))) ||
		    (callee && callee->symbol && is_throw(callee->symbol->name)) ||
		    (callee != extent && only_throws(extents, callee, depth + 1)))
			return true;
	}
	return false;
}

static bool wants_reference(void *context, const struct insn *guess)
{
	const struct search *search = context;

	vec_for(setter, &search->setters) {
		if (*setter == (guess->target ?: guess->ref))
			return !search->found;
	}
	return false;
}

/* Any function whose address the caller of sigaction() takes may be the handler. */
static void read_caller(void *context, const struct insn *call, struct extent *caller)
{
	struct search *search = context;
	struct image *image = search->extents->image;
	struct registers registers = { 0 };
	struct insn insn;

	if (!caller || image_is_stub(image, call->address))
		return;
	for (__u64 at = caller->start;
	     at < caller->end && image_decode(image, at, &registers, &insn); at += insn.length) {
		__u64 address =
			insn.ref_kind == REF_LOAD ? image_pointer(image, insn.ref) : insn.ref;
		struct extent *handler =
			insn.ref_kind ? extents_find(search->extents, address) : NULL;

		if (handler && handler->start == address &&
		    only_throws(search->extents, handler, 0))
			search->found = true;
	}
}

/* Returns whether the name is that of the function that throws. */
static bool read_name(struct search *search, const char *name, __u64 address)
{
	if (sets_handlers(name))
		*vec_push(&search->setters) = address;
	search->found |= name && (!strcmp(name, "__gnat_personality_v0") ||
				  !strcmp(name, "__gccgo_personality_v0"));
	return is_throw(name);
}

bool signals_become_exceptions(struct extents *extents)
{
	struct image *image = extents->image;
	struct search search = { .extents = extents };
	struct reference_scan scan = { .wants = wants_reference,
				       .found = read_caller,
				       .context = &search };
	bool throws = false;

	image_relocate(image);
	vec_for(symbol, extents->symbols)
		throws |= read_name(&search, symbol->name, symbol->address);
	vec_for(relocation, &image->relocations)
		throws |= read_name(&search, relocation->symbol, relocation->address);
	vec_for(stubs, &image->stubs) {
		size_t size = MIN(stubs->size, image_code(image, stubs->address).size);

		for (size_t at = 0; throws && at < size; at += STUB_ALIGNMENT)
			read_name(&search, image_import(image, stubs->address + at),
				  stubs->address + at);
	}
	scan.low = UINT64_MAX;
	vec_for(setter, &search.setters) {
		scan.low = MIN(scan.low, *setter);
		scan.high = MAX(scan.high, *setter + 1);
	}
	if (throws && search.setters.count && !references_scan(extents, &scan))
		search.found = true;
	vec_free(&search.setters);
	return search.found;
}

static bool imports(struct image *image, const char *name)
{
	image_relocate(image);
	vec_for(relocation, &image->relocations) {
		if (relocation->symbol && !relocation->value && !strcmp(relocation->symbol, name))
			return true;
	}
	return false;
}

bool signals_cancel_with_cleanups(struct image *image)
{
	return imports(image, "pthread_setcanceltype") && imports(image, "_Unwind_Resume");
}
