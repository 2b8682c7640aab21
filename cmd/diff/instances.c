// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/instances.h"

struct instance {
	struct target *target;
	size_t length; /* of the name without its suffix */
	bool is_new;
};

struct instances {
	struct instance *items;
	size_t count;
	size_t room;
};

static void collect(struct instances *instances, struct saved *saved, bool is_new)
{
	vec_for(target, &saved->targets) {
		const char *suffix = target_instance_suffix(*target);
		size_t length =
			suffix ? (size_t)(suffix - (*target)->name) : strlen((*target)->name);

		*vec_push(instances) = (struct instance){ *target, length, is_new };
	}
}

static int compare_functions(const struct instance *left, const struct instance *right)
{
	return COMPARE(left->length, right->length)
		       ?: strncmp(left->target->name, right->target->name, left->length);
}

static int compare_instances(const void *a, const void *b)
{
	const struct instance *left = a;
	const struct instance *right = b;

	return compare_functions(left, right) ?: strcmp(left->target->name, right->target->name);
}

/* `group` is in order of names, so one without a suffix comes first. */
static bool needs_pooling(const struct instance *group, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (group[i].is_new != group[i - 1].is_new &&
		    !compare_instances(&group[i], &group[i - 1]))
			return false;
	}
	return target_instance_suffix(group[count - 1].target) != NULL;
}

void instances_pool_unmatched(struct saved *old, struct saved *new)
{
	struct instances all = { 0 };

	collect(&all, old, false);
	collect(&all, new, true);
	vec_sort(&all, compare_instances);
	for (size_t first = 0, end = 0; first < all.count; first = end) {
		while (end < all.count && !compare_functions(&all.items[first], &all.items[end]))
			end++;
		if (!needs_pooling(all.items + first, end - first))
			continue;
		for (size_t i = first; i < end; i++) {
			all.items[i].target->name[all.items[i].length] = '\0';
			free(take_ptr(all.items[i].target->source));
		}
	}
	vec_free(&all);
}
