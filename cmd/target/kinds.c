// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/text.h"
#include "target/func/span.h"
#include "target/kernel/functions.h"
#include "target/prog/prog.h"

/* Every kind that a result can hold. */
static const struct target_kind *const kinds[] = {
	&prog_kind, &subprog_kind, &func_kind, &owner_kind, &span_kind, &kernel_kind,
};

const struct target_kind *target_kind_selected(const struct args *args)
{
	for (size_t i = ARRAY_SIZE(kinds); i--;) {
		if (kinds[i]->is_selected && kinds[i]->is_selected(args))
			return kinds[i];
	}
	return &prog_kind;
}

const struct target_kind *target_kind_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(kinds[i]->name, name))
			return kinds[i];
	}
	return NULL;
}

char *target_kind_names(void)
{
	char *names = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		text_append(&names, i + 1 < ARRAY_SIZE(kinds) ? ", " : " or ", kinds[i]->name);
	return names;
}
