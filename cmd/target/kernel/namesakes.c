// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/namesakes.h"

#include <fnmatch.h>

#define NEIGHBOURS 4
/* The symbols in between may have no BTF, as those of assembly do not. */
#define FARTHEST 64
#define SORTED_SHARE 0.9

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct func_origin *)a)->name, ((const struct func_origin *)b)->name);
}

/* Each file adds its new types, and then its functions. Newer pahole sorts them all by name. */
void origins_read(const struct btf *btf, struct origins_by_name *origins)
{
	const struct btf *base = btf__base_btf(btf);
	size_t ascending = 0;
	__u32 file = 0;

	for (__u32 id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		const char *name = btf__name_by_offset(btf, type->name_off);

		file += !btf_is_func(type) && !btf_is_func_proto(type);
		if (!btf_is_func(type))
			continue;
		ascending +=
			origins->count && strcmp(origins->items[origins->count - 1].name, name) < 0;
		*vec_push(origins) = (struct func_origin){ name, file };
	}
	if ((double)ascending > SORTED_SHARE * (double)origins->count)
		origins->count = 0;
	vec_sort(origins, compare_names);
}

static const struct func_origin *origin_of(const struct origins_by_name *origins,
					   const struct ksym *symbol)
{
	return vec_find_first(origins, &(struct func_origin){ .name = symbol->name },
			      compare_names);
}

/*
 * The code follows the order of linking too, so a function has neighbours of its own file, or of
 * earlier ones. One such may be mistaken itself.
 */
bool origins_doubt(const struct origins_by_name *origins, const struct ksyms *ksyms,
		   const struct ksym *symbol)
{
	const struct func_origin *own = origin_of(origins, symbol);
	ptrdiff_t place = symbol - ksyms->items;
	unsigned int earlier = 0;
	unsigned int later = 0;

	/* A system call's entry has the prototype of the weak stub that it replaces. */
	if (!fnmatch("__*64_sys_*", symbol->name, 0))
		return false;
	for (ptrdiff_t step = -1; own && step <= 1; step += 2) {
		unsigned int found = 0;

		for (ptrdiff_t at = place + step;
		     found < NEIGHBOURS && labs(at - place) <= FARTHEST && at >= 0 &&
		     (size_t)at < ksyms->count;
		     at += step) {
			const struct func_origin *other = origin_of(origins, &ksyms->items[at]);

			if (other && other->file == own->file)
				return false;
			found += other != NULL;
			earlier += other && other->file < own->file;
			later += other && other->file > own->file;
		}
	}
	return earlier <= 1 && later > NEIGHBOURS;
}

void origins_clear(struct origins_by_name *origins)
{
	vec_free(origins);
}
