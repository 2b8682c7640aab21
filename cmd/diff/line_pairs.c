// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * As in Heckel's diff: lines whose text is as common in the old function as in the new are paired
 * first. The pairs then spread to neighbours with the same text, and last to those that were
 * edited.
 */
#include "diff/line_pairs.h"

struct matcher {
	const struct source_line *old;
	const struct source_line *new;
	size_t old_count;
	size_t new_count;
	const struct source_line **partners;
	bool *taken; /* by new line */
};

struct entry {
	const struct source_line *line;
	bool is_new;
};

/* Where the text is unknown, the amount of code stands in for it. */
static int compare_content(const struct source_line *a, const struct source_line *b)
{
	return strcmp(a->function, b->function)	 ?:
		       COMPARE(!a->number, !b->number) ?:
		       strcmp(a->text ?: "", b->text ?: "") ?:
		       (a->text || !a->number ? 0 : COMPARE(a->slots, b->slots));
}

static int compare_entries(const void *a, const void *b)
{
	const struct entry *left = a;
	const struct entry *right = b;

	return compare_content(left->line, right->line) ?: COMPARE(left->is_new, right->is_new) ?: COMPARE(left->line, right->line);
}

static void pair(struct matcher *self, const struct source_line *old, const struct source_line *new)
{
	self->partners[old - self->old] = new;
	self->taken[new - self->new] = true;
}

static void pair_by_text(struct matcher *self)
{
	VEC(struct entry) all = {};

	for (size_t i = 0; i < self->old_count; i++)
		*vec_push(&all) = (struct entry){ &self->old[i], false };
	for (size_t i = 0; i < self->new_count; i++)
		*vec_push(&all) = (struct entry){ &self->new[i], true };
	vec_sort(&all, compare_entries);
	for (size_t first = 0, end = 0; first < all.count; first = end) {
		const struct entry *group = all.items + first;
		size_t olds = 0;

		for (; end < all.count && !compare_content(group->line, all.items[end].line); end++)
			olds += !all.items[end].is_new;
		for (size_t i = 0; 2 * olds == end - first && i < olds; i++)
			pair(self, group[i].line, group[olds + i].line);
	}
	vec_free(&all);
}

/* `step` is 1 to go down the source, or -1 to go up. An index that passes 0 wraps to a huge one. */
static void spread(struct matcher *self, size_t step, bool edited)
{
	for (size_t i = step == 1 ? 0 : self->old_count - 1; i < self->old_count; i += step) {
		size_t old = i + step;
		size_t new =
			self->partners[i] ? self->partners[i] - self->new + step : self->new_count;

		if (old >= self->old_count || new >= self->new_count || self->partners[old] ||
		    self->taken[new])
			continue;
		if (edited ? self->old[old].number && self->new[new].number &&
				     !strcmp(self->old[old].function, self->new[new].function)
			   : !compare_content(&self->old[old], &self->new[new]))
			pair(self, &self->old[old], &self->new[new]);
	}
}

/*
 * A function in which every line has changed, as one of a single line does, has no pair to spread.
 */
static void pair_first_lines(struct matcher *self)
{
	size_t new = 0;

	for (size_t old = 0; old < self->old_count; old++) {
		const char *function = self->old[old].function;

		if (!self->old[old].number || (old && self->old[old - 1].number &&
					       !strcmp(self->old[old - 1].function, function)))
			continue;
		while (new < self->new_count &&
		       (strcmp(self->new[new].function, function) < 0 || !self->new[new].number))
			new ++;
		if (new < self->new_count && !strcmp(self->new[new].function, function) &&
		    !self->partners[old] && !self->taken[new])
			pair(self, &self->old[old], &self->new[new]);
	}
}

void line_pairs_add(struct line_pairs *pairs, const struct source_line *old, size_t old_count,
		    const struct source_line *new, size_t new_count)
{
	AUTO_FREE bool *taken = xcalloc(new_count + 1, sizeof(*taken));
	struct matcher self = {
		old,  new, old_count, new_count, xcalloc(old_count + 1, sizeof(*self.partners)),
		taken
	};

	pair_by_text(&self);
	spread(&self, 1, false);
	spread(&self, -1, false);
	pair_first_lines(&self);
	spread(&self, 1, true);
	spread(&self, -1, true);
	*vec_push(&pairs->sources) = (struct paired_source){ old, old_count, self.partners };
}

const struct source_line *line_pairs_follow(const struct line_pairs *pairs,
					    const struct source_line *old)
{
	vec_for(source, &pairs->sources) {
		if (old >= source->old && old < source->old + source->count)
			return source->partners[old - source->old] ?: old;
	}
	return old;
}

void line_pairs_clear(struct line_pairs *pairs)
{
	vec_for(source, &pairs->sources)
		free(source->partners);
	vec_free(&pairs->sources);
}
