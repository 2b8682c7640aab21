// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/lines.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>

#include "target/elf/demangler.h"
#include "target/elf/scopes.h"

struct search {
	struct image *image;
	const char *file;
	int line;
	struct line_starts *starts;
	const char *path; /* of the first start */
	const char *other_path; /* of one that is in another file */
	bool has_lines;
	bool has_file;
	bool is_assembly;
	int next_line; /* the first later one that has code, or INT_MAX */
};

static bool path_ends_with(const char *path, const char *end)
{
	size_t rest = strlen(path) - strlen(end);

	return strlen(path) >= strlen(end) && !strcmp(path + rest, end) &&
	       (!rest || path[rest - 1] == '/');
}

/* The last directory and the name: one file can be reached by paths that begin differently. */
static const char *path_tail(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *before = slash ? memrchr(path, '/', slash - path) : NULL;
	const char *tail = before ? before + 1 : path;

	return slash && *tail == '.' ? slash + 1 : tail;
}

static __u64 copy_at(Dwarf_Die *unit, __u64 address)
{
	struct scopes scopes;

	scopes_find(unit, address, &scopes);
	return scopes.count ? dwarf_dieoffset(&scopes.functions[scopes.count - 1]) : address;
}

static void examine_row(struct search *search, Dwarf_Die *unit, Dwarf_Line *row)
{
	const char *path = dwarf_linesrc(row, NULL, NULL);
	bool is_statement = false;
	bool ends = true;
	Dwarf_Addr address = 0;
	int column = 0;
	int line = 0;

	if (!path || !path_ends_with(path, search->file))
		return;
	search->has_file = true;
	dwarf_linebeginstatement(row, &is_statement);
	dwarf_lineendsequence(row, &ends);
	dwarf_lineaddr(row, &address);
	dwarf_lineno(row, &line);
	dwarf_linecol(row, &column);
	if (!is_statement || ends || !address || !image_code(search->image, address).size)
		return;
	if (line > search->line && line < search->next_line)
		search->next_line = line;
	if (line != search->line)
		return;
	search->path = search->path ?: path;
	if (!path_ends_with(path, path_tail(search->path)) &&
	    !path_ends_with(search->path, path_tail(path)))
		search->other_path = path;
	search->is_assembly |= !strcasecmp(strrchr(path, '.') ?: "", ".s");
	*vec_push(search->starts) = (struct line_start){ address, copy_at(unit, address), column };
}

static int compare_starts(const void *a, const void *b)
{
	const struct line_start *left = a;
	const struct line_start *right = b;

	return COMPARE(left->copy, right->copy)
		       ?: COMPARE(left->column, right->column)
				  ?: COMPARE(left->address, right->address);
}

/* A line such as a loop's head has several statements, of which the first stands for it. */
static void keep_first_statements(struct line_starts *starts)
{
	size_t kept = 0;

	vec_sort(starts, compare_starts);
	vec_for(start, starts) {
		const struct line_start *last = kept ? &starts->items[kept - 1] : NULL;

		if (!last || last->copy != start->copy ||
		    (last->column == start->column && last->address != start->address))
			starts->items[kept++] = *start;
	}
	starts->count = kept;
}

static int explain(const struct search *search)
{
	const char *binary = search->image->binary->path;

	if (!search->has_lines)
		return log_err(
			-ENOENT,
			"%s has no line information: build it with -g, or install its debug symbols",
			binary);
	if (!search->has_file)
		return log_err(-ENOENT, "no code in %s comes from a file called %s: check the name",
			       binary, search->file);
	if (search->other_path)
		return log_err(-EUSAGE, "%s may be %s or %s: give more of its path", search->file,
			       search->path, search->other_path);
	/* It may be a sequence that starts again whenever it is interrupted. */
	if (search->is_assembly)
		return log_err(
			-EOPNOTSUPP,
			"%s is assembly, in the middle of which a probe can do harm: name its function",
			search->file);
	if (search->starts->count)
		return 0;
	if (search->next_line == INT_MAX)
		return log_err(-ENOENT, "%s has no code from line %d on: name an earlier line",
			       search->file, search->line);
	return log_err(-ENOENT, "no statement begins at %s:%d: the next one is on line %d",
		       search->file, search->line, search->next_line);
}

int lines_find(struct image *image, const char *file, int line, struct line_starts *starts)
{
	struct search search = { image, file, line, starts, .next_line = INT_MAX };
	Dwarf_Addr bias = 0;

	while (!strncmp(search.file, "./", 2))
		search.file += 2;
	for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(image->module, unit, &bias));) {
		Dwarf_Lines *rows;
		size_t count;

		if (bias || dwarf_getsrclines(unit, &rows, &count))
			continue;
		search.has_lines |= count != 0;
		for (size_t i = 0; i < count; i++)
			examine_row(&search, unit, dwarf_onesrcline(rows, i));
	}
	keep_first_statements(starts);
	return explain(&search);
}

void line_starts_clear(struct line_starts *starts)
{
	vec_free(starts);
}

static const char *location_of(struct names *names, const char *path, __u64 line)
{
	AUTO_FREE char *text = path && line ? xasprintf("%s:%llu", basename(path), line) : NULL;

	return text ? names_intern(names, text) : NULL;
}

/* Where the inlined function was called. */
static const char *call_location(struct names *names, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file, line;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return NULL;
	return location_of(names, dwarf_filesrc(files, file, NULL, NULL), line);
}

/* clang writes no table of the units' addresses, which is all that libdw 0.188 looks at. */
static bool find_unit(struct image *image, __u64 address, Dwarf_Die *unit)
{
	Dwarf_Addr bias = 0;
	Dwarf *dwarf = dwfl_module_getdwarf(image->module, &bias);

	if (!dwarf || bias)
		return false;
	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL);) {
		if (unit->cu && dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
}

/* With its namespace and class, where the compiler has recorded those. */
static const char *inlined_name(struct names *names, Dwarf_Die *inlined)
{
	char text[DEMANGLED_MAX];
	Dwarf_Attribute attribute;
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(inlined, DW_AT_linkage_name, &attribute));

	if (linked && demangle_name(linked, false, text))
		return names_intern(names, text);
	return names_intern(names, dwarf_diename(inlined) ?: "(inlined)");
}

void lines_add_frames(struct image *image, __u64 address, const char *function, struct names *names,
		      struct stack_frames *frames)
{
	struct scopes scopes = {};
	const char *source = NULL;
	Dwarf_Line *row;
	Dwarf_Die unit;
	int line = 0;

	if (find_unit(image, address, &unit)) {
		row = dwarf_getsrc_die(&unit, address);
		if (row && !dwarf_lineno(row, &line))
			source = location_of(names, dwarf_linesrc(row, NULL, NULL), line);
		scopes_find(&unit, address, &scopes);
	}
	while (scopes.count > 1) {
		Dwarf_Die *inlined = &scopes.functions[--scopes.count];

		*vec_push(frames) =
			(struct stack_frame){ inlined_name(names, inlined), source, false };
		source = call_location(names, &unit, inlined);
	}
	*vec_push(frames) = (struct stack_frame){ names_intern(names, function), source, false };
}
