// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/short_names.h"

#include "target/elf/generics.h"

/* Drops "(int, char) const" and a template's return type, and keeps " [clone .cold]". */
static void drop_signature(char *name)
{
	char *close = strrchr(name, ')');
	char *open = close;
	char *start = name;
	int depth = 0;

	if (!close || (close[1] && close[1] != ' '))
		return;
	while (open > name && (depth += (*open == ')') - (*open == '(')))
		open--;
	if (open == name || open[-1] == ' ')
		return;
	close = strstr(close, " [clone") ?: strchr(close, '\0');
	depth = 0;
	for (char *at = name; at < open && strncmp(at, "operator", 8) != 0; at++) {
		depth += !!strchr("(<{[", *at) - !!strchr(")>}]", *at);
		start = *at == ' ' && !depth && strncmp(at, " const::", 8) != 0 ? at + 1 : start;
	}
	memmove(open, close, strlen(close) + 1);
	memmove(name, start, strlen(start) + 1);
}

static char *shorten(const char *whole)
{
	char *name = generics_plain_name(whole, !strpbrk(whole, ":<")) ?: xstrdup(whole);
	char *hash = strrchr(name, ':');

	if (hash && hash > name && hash[1] == 'h' && strlen(hash) == 18 &&
	    strspn(hash + 2, "0123456789abcdef") == 16)
		hash[-1] = '\0';
	drop_signature(name);
	return name;
}

void short_names_add(struct short_names *names, const char *whole)
{
	*vec_push(&names->list) = (struct short_name){ whole, shorten(whole), false };
}

void short_names_add_target(struct short_names *names, const struct target *target)
{
	if (target->kind->code == CODE_USER && !target->kind->is_span)
		short_names_add(names, target->name);
}

static int compare_brief(const void *a, const void *b)
{
	return strcmp(((const struct short_name *)a)->brief, ((const struct short_name *)b)->brief);
}

static int compare_whole(const void *a, const void *b)
{
	return strcmp(((const struct short_name *)a)->whole, ((const struct short_name *)b)->whole);
}

static void find_shared(struct short_names *names)
{
	struct short_name *items = names->list.items;

	vec_sort(&names->list, compare_brief);
	for (size_t first = 0, end; first < names->list.count; first = end) {
		bool shared = false;

		for (end = first;
		     end < names->list.count && !compare_brief(&items[first], &items[end]); end++)
			shared |= compare_whole(&items[first], &items[end]) != 0;
		for (size_t i = first; i < end; i++)
			items[i].shared = shared;
	}
	vec_sort(&names->list, compare_whole);
	names->sorted = true;
}

const char *short_names_get(struct short_names *names, const char *whole)
{
	const struct short_name key = { .whole = whole };
	const struct short_name *found;

	if (!names->sorted)
		find_shared(names);
	found = vec_find_first(&names->list, &key, compare_whole);
	return found && !found->shared ? found->brief : whole;
}

void short_names_clear(struct short_names *names)
{
	vec_for(name, &names->list)
		free(name->brief);
	vec_free(&names->list);
}
