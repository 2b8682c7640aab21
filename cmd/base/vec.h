/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A growable array. All zeroes is an empty one, and growing moves the items. */
#pragma once

#include <string.h>

#include "base/mem.h"

#define VEC(type)             \
	struct {              \
		type *items;  \
		size_t count; \
		size_t room;  \
	}

/* Appends a zeroed item and yields its address. */
#define vec_push(vec)                                                                          \
	({                                                                                     \
		__auto_type grown = (vec);                                                     \
		size_t item_size = sizeof(__typeof__(*grown->items));                          \
		if (!grown->items || grown->count == grown->room) {                            \
			grown->room = grown->room ? 2 * grown->room : 4;                       \
			grown->items = xrealloc(grown->items, grown->room, item_size);         \
		}                                                                              \
		(__typeof__(grown->items))memset(&grown->items[grown->count++], 0, item_size); \
	})

/* `item` points at each item in turn. */
#define vec_for(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define vec_sort(vec, compare)                                                                   \
	((vec)->count                                                                            \
		 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare) \
		 : (void)0)

/*
 * Binary search: how many of the indexes below `count` come before what is sought. `is_before` is
 * an expression in `index`, which holds for those and for no later one.
 */
#define lower_bound(index, count, is_before)                   \
	({                                                     \
		size_t below = 0;                              \
		for (size_t above = (count); below < above;) { \
			size_t index = (below + above) / 2;    \
			if (is_before)                         \
				below = index + 1;             \
			else                                   \
				above = index;                 \
		}                                              \
		below;                                         \
	})

/* The same, with `is_before` an expression in `item`, which points at an item. */
#define vec_lower_bound(item, vec, is_before)                               \
	lower_bound(item##_index, (vec)->count, ({                          \
			    __auto_type item = &(vec)->items[item##_index]; \
			    is_before;                                      \
		    }))

/* In a sorted array: the first item that compares equal to the one at `key`, or NULL. */
#define vec_find_first(vec, key, compare)                                                          \
	({                                                                                         \
		size_t bound = vec_lower_bound(tried, vec, compare(tried, key) < 0);               \
		bound < (vec)->count && !compare(&(vec)->items[bound], key) ? &(vec)->items[bound] \
									    : NULL;                \
	})

/* Takes out the item that `item` points at, and keeps the others in order. */
#define vec_erase(vec, item)      \
	memmove(item, (item) + 1, \
		((vec)->items + --(vec)->count - (item)) * sizeof(__typeof__(*(item))))

#define vec_free(vec) (free((vec)->items), (void)memset(vec, 0, sizeof(*(vec))))

/* For comparison functions: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
