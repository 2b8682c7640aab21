// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/names.h"

#include <search.h>
#include <string.h>

#include "base/mem.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *names_intern(struct names *names, const char *name)
{
	const char **found = tfind(name, &names->root, compare_names);

	if (!found)
		found = xcheck(tsearch(xstrdup(name), &names->root, compare_names));
	return *found;
}

void names_clear(struct names *names)
{
	tdestroy(take_ptr(names->root), free);
}
