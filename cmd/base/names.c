// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/names.h"

#include <search.h>
#include <string.h>

#include "base/mem.h"

struct numbered_name {
	const char *name; /* its own `text`, except in a key */
	size_t number;
	char text[];
};

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct numbered_name *)a)->name,
		      ((const struct numbered_name *)b)->name);
}

static struct numbered_name **find(const struct names *names, const char *name)
{
	return tfind(&(struct numbered_name){ .name = name }, &names->root, compare_entries);
}

static const struct numbered_name *find_or_add(struct names *names, const char *name)
{
	struct numbered_name **found = find(names, name);
	struct numbered_name *entry;
	size_t size;

	if (found)
		return *found;
	size = strlen(name) + 1;
	entry = xcalloc(1, sizeof(*entry) + size);
	entry->name = memcpy(entry->text, name, size);
	entry->number = names->count++;
	return *(struct numbered_name **)xcheck(tsearch(entry, &names->root, compare_entries));
}

const char *names_intern(struct names *names, const char *name)
{
	return find_or_add(names, name)->name;
}

size_t names_number(struct names *names, const char *name)
{
	return find_or_add(names, name)->number;
}

bool names_has(const struct names *names, const char *name)
{
	return find(names, name);
}

void names_clear(struct names *names)
{
	tdestroy(take_ptr(names->root), free);
	names->count = 0;
}
