// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/map_entries.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "target/object/map_sizes.h"

/* A batch must hold a whole bucket of a hash. Some kernels do not reschedule within one. */
#define MIN_BATCH 256
#define MAX_BATCH 65536
/* A hash is read by bucket, so between two readings an entry moves by few places. */
#define MAX_SHIFT 64

struct map_entries map_entries_for(__u32 type, __u32 key_size, __u32 value_size)
{
	size_t all_cpus = roundup((size_t)value_size, 8) * libbpf_num_possible_cpus();

	return (struct map_entries){ .key_size = key_size,
				     .value_size =
					     map_type_is_per_cpu(type) ? all_cpus : value_size };
}

static void make_room(struct map_entries *entries, size_t more)
{
	if (entries->count + more <= entries->room)
		return;
	entries->room = MAX(entries->count + more, 2 * entries->room);
	entries->keys = xrealloc(entries->keys, entries->room, entries->key_size);
	entries->values = xrealloc(entries->values, entries->room, entries->value_size);
}

void map_entries_add(struct map_entries *entries, const void *key, const void *value)
{
	make_room(entries, 1);
	memcpy(map_entry_key(entries, entries->count), key, entries->key_size);
	memcpy(map_entry_value(entries, entries->count++), value, entries->value_size);
}

int map_entries_read(int fd, const struct bpf_map_info *info, __u32 limit,
		     struct map_entries *entries)
{
	AUTO_FREE void *cursor = xcalloc(1, MAX(info->key_size, sizeof(__u32)));
	int err = 0;

	*entries = map_entries_for(info->type, info->key_size, info->value_size);
	if (!info->key_size)
		return -EOPNOTSUPP;
	while (err != -ENOENT && entries->count <= limit) {
		__u32 count =
			MIN(MAX(entries->count, MIN_BATCH), MIN(info->max_entries, MAX_BATCH));

		make_room(entries, count);
		err = bpf_map_lookup_batch(fd, entries->count ? cursor : NULL, cursor,
					   map_entry_key(entries, entries->count),
					   map_entry_value(entries, entries->count), &count, NULL);
		/* EINTR: a trie's entry was deleted under the reader, which ends the batch early.
		 */
		if (err && err != -ENOENT && err != -EINTR)
			return err;
		entries->count += count;
	}
	return 0;
}

/* The kernel ends a batch at the first entry that fails, and tells how many came before it. */
static int apply(int fd, const struct map_entries *entries, bool deletes, __u32 *refused)
{
	int last = 0;

	for (__u32 done = 0; done < entries->count;) {
		__u32 asked = MIN(entries->count - done, MAX_BATCH);
		__u32 count = asked;
		void *keys = map_entry_key(entries, done);
		int err = deletes ? bpf_map_delete_batch(fd, keys, &count, NULL)
				  : bpf_map_update_batch(fd, keys, map_entry_value(entries, done),
							 &count, NULL);

		/* It leaves `count` alone if it refuses the call as a whole. */
		if (err)
			*refused += count == asked ? asked : 1;
		done += count + (err && count < asked);
		last = err && !(deletes && err == -ENOENT) ? err : last;
	}
	return last;
}

int map_entries_write(int fd, const struct map_entries *entries, __u32 *refused)
{
	return apply(fd, entries, false, refused);
}

int map_entries_delete(int fd, const struct map_entries *entries)
{
	return apply(fd, entries, true, &(__u32){ 0 });
}

bool map_entries_have_same_keys(const struct map_entries *a, const struct map_entries *b)
{
	return a->count == b->count &&
	       (!a->count || !memcmp(a->keys, b->keys, a->count * a->key_size));
}

static void add_range(struct map_entries *to, const struct map_entries *from, size_t first,
		      size_t end)
{
	for (size_t i = first; i < end; i++)
		map_entries_add(to, map_entry_key(from, i), map_entry_value(from, i));
}

void map_entries_subtract(const struct map_entries *a, const struct map_entries *b,
			  struct map_entries *only_a, struct map_entries *only_b)
{
	size_t next = 0; /* in `a` */

	*only_a = *only_b =
		(struct map_entries){ .key_size = b->key_size, .value_size = b->value_size };
	for (size_t i = 0; i < b->count; i++) {
		size_t end = MIN(next + MAX_SHIFT, a->count);
		size_t found = next;

		while (found < end &&
		       memcmp(map_entry_key(a, found), map_entry_key(b, i), b->key_size) != 0)
			found++;
		if (found == end ||
		    memcmp(map_entry_value(a, found), map_entry_value(b, i), b->value_size) != 0)
			add_range(only_b, b, i, i + 1);
		if (found < end) {
			add_range(only_a, a, next, found);
			next = found + 1;
		}
	}
	add_range(only_a, a, next, a->count);
}

void map_entries_clear(struct map_entries *entries)
{
	free(entries->keys);
	free(entries->values);
	*entries = (struct map_entries){};
}
