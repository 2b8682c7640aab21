// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/line_starts.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>

#include "target/elf/debug_info.h"
#include "target/elf/scopes.h"

/* The code of one line is followed for this many instructions. */
#define WALK_MAX_INSNS 1024
#define LOSS "a span may miss places of its lines"

struct search {
	struct image *image;
	const char *file;
	int line;
	struct line_starts *starts;
	/* The compilation unit that is being searched. */
	Dwarf_Die *unit;
	Dwarf_Die tree; /* its functions; read once it is known to have the line */
	Dwarf_Lines *rows;
	size_t row_count;
	struct line_starts found;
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

static bool is_wanted(const struct search *search, const char *path, __u64 line)
{
	return line == (__u64)search->line && path && path_ends_with(path, search->file);
}

/* Leaves out the inlined functions that the line calls, and returns whether there were any. */
static bool find_scopes_of_line(struct search *search, __u64 address, struct scopes *scopes)
{
	scopes_find(&search->tree, address, scopes);
	for (size_t i = 1; i < scopes->count; i++) {
		Dwarf_Word line = 0;
		const char *path = scopes_call_site(search->unit, &scopes->functions[i], &line);

		if (is_wanted(search, path, line)) {
			scopes->count = i;
			return true;
		}
	}
	return false;
}

/* gcc records its options, and clang describes a function's calls only when it optimizes. */
static bool is_optimized(Dwarf_Die *unit, struct scopes *scopes)
{
	Dwarf_Attribute attribute;
	const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &attribute)) ?: "";
	const char *level = "0";

	for (const char *at = producer; (at = strstr(at, " -O")); at = level)
		level = at + strlen(" -O");
	if (!strncmp(producer, "GNU ", strlen("GNU ")))
		return *level != '0';
	if (!strstr(producer, "clang version") || strstr(producer, "rustc"))
		return true;
	return !scopes->count || dwarf_hasattr(scopes->functions, DW_AT_call_all_calls) ||
	       dwarf_hasattr(scopes->functions, DW_AT_GNU_all_call_sites);
}

static bool begins_statement(Dwarf_Line *row)
{
	bool is_statement = false;
	bool ends = true;

	dwarf_linebeginstatement(row, &is_statement);
	dwarf_lineendsequence(row, &ends);
	return is_statement && !ends;
}

static Dwarf_Addr address_of(Dwarf_Line *row)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(row, &address);
	return address;
}

static void examine_row(struct search *search, Dwarf_Line *row)
{
	const char *path = dwarf_linesrc(row, NULL, NULL);
	Dwarf_Addr address = address_of(row);
	struct scopes scopes;
	int column = 0;
	int line = 0;

	if (!path || !path_ends_with(path, search->file))
		return;
	search->has_file = true;
	dwarf_lineno(row, &line);
	dwarf_linecol(row, &column);
	if (!begins_statement(row) || !address || !image_code(search->image, address).size)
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
	search->tree = debug_info_unit(search->image, search->unit, LOSS).tree;
	find_scopes_of_line(search, address, &scopes);
	*vec_push(&search->found) = (struct line_start){
		.address = address,
		/* The offsets of each split unit start again. */
		.copy = dwarf_dieoffset(search->unit) << 32 |
			(scopes.count ? dwarf_cuoffset(&scopes.functions[scopes.count - 1]) : 0),
		.column = column,
		.is_optimized = is_optimized(&search->tree, &scopes),
	};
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

/* The first row of the line table at or after the address. */
static size_t first_row_at(const struct search *search, __u64 address)
{
	return lower_bound(i, search->row_count,
			   address_of(dwarf_onesrcline(search->rows, i)) < address);
}

/* Passes the statements that begin at one instruction. False once another line has begun. */
static bool pass_statements(struct search *search, const struct line_start *from, __u64 address)
{
	bool has_begun = address != from->address;
	struct scopes scopes;

	for (size_t i = first_row_at(search, address); i < search->row_count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(search->rows, i);
		int line = 0;

		if (address_of(row) != address)
			break;
		if (!begins_statement(row) || dwarf_lineno(row, &line) || !line)
			continue;
		if (is_wanted(search, dwarf_linesrc(row, NULL, NULL), line)) {
			has_begun = true;
			vec_for(other, &search->found)
				other->follows |= other != from && other->address == address &&
						  other->copy == from->copy;
		} else if (has_begun && !find_scopes_of_line(search, address, &scopes)) {
			return false;
		}
	}
	return true;
}

/*
 * The statements of a macro all have one column, as do the copies of a statement that an optimizer
 * has made. Only the first kind can reach each other with no other line in between.
 */
static void mark_followers(struct search *search, const struct line_start *from)
{
	__u64 reached[WALK_MAX_INSNS] = { from->address };
	size_t count = 1;

	for (size_t i = 0; i < count; i++) {
		struct registers registers = { 0 };
		struct insn insn;
		__u64 next[2];

		if (!pass_statements(search, from, reached[i]) ||
		    !image_decode(search->image, reached[i], &registers, &insn))
			continue;
		next[0] = insn.flow <= FLOW_BRANCH ? reached[i] + insn.length : 0;
		next[1] = insn.flow == FLOW_BRANCH || insn.flow == FLOW_JUMP ? insn.target : 0;
		for (size_t way = 0; way < ARRAY_SIZE(next); way++) {
			size_t known = 0;

			while (known < count && reached[known] != next[way])
				known++;
			if (next[way] && known == count && count < WALK_MAX_INSNS)
				reached[count++] = next[way];
		}
	}
}

static void search_unit(struct search *search)
{
	struct line_starts *found = &search->found;

	for (size_t i = 0; i < search->row_count; i++)
		examine_row(search, dwarf_onesrcline(search->rows, i));
	keep_first_statements(found);
	vec_for(start, found) {
		bool has_others =
			(start > found->items && start[-1].copy == start->copy) ||
			(start + 1 < found->items + found->count && start[1].copy == start->copy);

		if (has_others && !start->follows)
			mark_followers(search, start);
	}
	vec_for(start, found) {
		if (!start->follows)
			*vec_push(search->starts) = *start;
	}
	vec_free(found);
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

int line_starts_find(struct image *image, const char *file, int line, struct line_starts *starts)
{
	struct search search = { image, file, line, starts, .next_line = INT_MAX };
	Dwarf_Addr bias = 0;

	while (!strncmp(search.file, "./", 2))
		search.file += 2;
	while (debug_info_open(image, LOSS) &&
	       (search.unit = dwfl_module_nextcu(image->module, search.unit, &bias))) {
		if (dwarf_getsrclines(search.unit, &search.rows, &search.row_count))
			continue;
		search.has_lines |= search.row_count != 0;
		search_unit(&search);
	}
	return explain(&search);
}

void line_starts_clear(struct line_starts *starts)
{
	vec_free(starts);
}
