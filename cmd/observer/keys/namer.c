// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/keys/namer.h"

#include <search.h>

struct described_key {
	enum dimension by;
	__s64 key;
	struct stack_frame description;
	__s64 joined_key; /* the same for all keys with that description */
};

const struct key_namer no_namer = {};

static int compare_described(const void *left, const void *right)
{
	const struct described_key *a = left;
	const struct described_key *b = right;

	return COMPARE(a->by, b->by) ?: COMPARE(a->key, b->key);
}

static int compare_slices(const void *a, const void *b)
{
	return COMPARE(((const struct slice *)a)->key, ((const struct slice *)b)->key);
}

void key_names_add(struct key_names *names, const struct key_detail *detail,
		   struct stack_frame description)
{
	struct described_key new = { detail->dimension, detail->key, description, SLICE_UNKNOWN };
	struct described_key **known = xcheck(tsearch(&new, &names->described, compare_described));

	if (description.name) {
		AUTO_FREE char *whole =
			xasprintf("%s\n%s", description.name, description.source ?: "");

		new.joined_key = (__s64)(uintptr_t)names_intern(&names->stacks->files.names, whole);
	}
	/* Each target that meets a key describes it again. */
	if (*known == &new)
		*known = xmemdup(&new, sizeof(new));
	else if (!(*known)->description.name)
		**known = new;
}

static void apply(const struct key_names *names, enum dimension by, struct slice *slice)
{
	struct described_key *const *known =
		tfind(&(struct described_key){ .by = by, .key = slice->key }, &names->described,
		      compare_described);

	if (!known) {
		slice->key = slice->key < 0 ? slice->key : SLICE_OTHER;
		return;
	}
	slice->key = (*known)->joined_key;
	slice->source = (*known)->description.source;
	free(slice->name);
	slice->name = xstrdup((*known)->description.name);
}

void key_names_apply(const struct key_names *names, enum dimension by, struct slices *slices,
		     enum key_form form)
{
	struct slices joined = { .form = form };

	vec_for(slice, slices)
		apply(names, by, slice);
	vec_sort(slices, compare_slices);
	vec_for(slice, slices) {
		struct slice *sum = slices_get(&joined, slice->key);

		sum->name = sum->name ?: take_ptr(slice->name);
		sum->source = slice->source;
		slice_merge(sum, slice);
	}
	slices_clear(slices);
	*slices = joined;
}

void key_names_clear(struct key_names *names)
{
	tdestroy(take_ptr(names->described), free);
}
