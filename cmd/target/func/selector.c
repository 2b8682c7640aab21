// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/selector.h"

#include <errno.h>

#include "host/launcher.h"
#include "target/func/locate.h"

enum outcome {
	NO_FILE,
	NO_FUNCTION,
	FOUND,
};

/* Nothing is logged. */
static enum outcome try_selector(const struct func_query *query,
				 const struct func_selector *selector)
{
	AUTO(binary_releasep) struct binary *binary = NULL;
	enum log_level level = log_set_level(LOG_SILENT);
	enum outcome outcome = locate_binary(query, selector, &binary) ? NO_FILE : NO_FUNCTION;
	struct catalog *catalog;

	if (outcome != NO_FILE && !catalog_open(binary, query->pid, &catalog)) {
		if (catalog_try(catalog, selector->glob, 0))
			outcome = FOUND;
		catalog_free(catalog);
	}
	log_set_level(level);
	return outcome;
}

/* Function names have colons too, so the first colon stands unless only a later one works. */
void selector_divide(const struct func_query *query, const struct func_selector *typed,
		     struct func_selector *out)
{
	*out = *typed;
	out->binary = xstrdup(typed->binary);
	if (!typed->binary)
		return;
	for (const char *colon = typed->glob; (colon = strchr(colon, ':')) && colon[1]; colon++) {
		AUTO_FREE char *path = xcheck(strndup(typed->text, colon - typed->text));
		struct func_selector longer = { typed->text, path, colon + 1 };

		if (!strchr(path, '/') || try_selector(query, &longer) == NO_FILE)
			continue;
		if (try_selector(query, out) == FOUND)
			return;
		free(out->binary);
		*out = longer;
		path = NULL;
	}
}

/* The first program of the list that has the function, or NULL. */
static const struct launched *program_with(const struct launched_list *programs, const char *glob)
{
	vec_for(program, programs) {
		struct func_selector selector = { program->word, program->path, glob };

		if (!launcher_is_known(program->path) &&
		    try_selector(&(struct func_query){ 0 }, &selector) == FOUND)
			return program;
	}
	return NULL;
}

/* One that was given by its path is likelier to be the user's own. */
static const char *likeliest_program(const struct launched_list *programs)
{
	const char *first = NULL;

	vec_for(program, programs) {
		if (launcher_is_known(program->path))
			continue;
		if (strchr(program->word, '/'))
			return program->word;
		first = first ?: program->word;
	}
	return first ?: "PATH";
}

int selector_pick(const struct func_query *query, const struct func_selector *selector,
		  struct catalog *catalog, size_t index)
{
	AUTO(launched_clear) struct launched_list programs = { 0 };
	const char *glob = selector->glob;
	const struct launched *meant;
	bool launches;
	bool found;

	if (selector->binary || query->pid || !query->command_argv)
		return catalog_select(catalog, glob, index);
	launches = launcher_is_known(query->command_path);
	found = catalog_try(catalog, glob, index);
	if (found && !launches)
		return 0;
	launched_find_in_arguments(query->command_argv, &programs);
	meant = program_with(&programs, glob);
	if (found && meant)
		log_warn(
			"'%s' is taken from %s, the first word of COMMAND; for the program that it starts, write %s:%s",
			selector->text, query->command_argv[0], meant->word, glob);
	if (found)
		return 0;
	if (!meant && !(launches && query->command_argv[1]))
		return catalog_select(catalog, glob, index);
	return log_err(
		-ENOENT,
		"no function matches '%s': bpfprof looked in %s, the first word of COMMAND; for the program that it starts, write %s:%s",
		glob, query->command_argv[0], meant ? meant->word : likeliest_program(&programs),
		glob);
}
