// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/stack/code_files.h"

#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>

#include "target/elf/names.h"
#include "target/func/catalog.h"

struct code_file {
	const char *path; /* NULL once it has been written to, and so holds other code */
	__u64 inode;
	pid_t tried; /* the process through which it was last looked for */
	struct catalog *catalog; /* or NULL */
	void *places; /* a tree, by offset */
};

static void open_file(struct code_file *file, const struct mapped_file *mapped, pid_t pid)
{
	AUTO_FREE char *path = xstrdup(mapped->path);
	struct mapping mapping = { mapped->start, mapped->end, mapped->offset,
				   mapped->inode, path,	       .thread = pid };
	AUTO(binary_releasep) struct binary *binary = NULL;
	enum log_level level = log_set_level(LOG_SILENT);

	file->tried = pid;
	if (!mapping_open(&mapping, &binary))
		catalog_open(binary, pid, &file->catalog);
	log_set_level(level);
}

static struct code_file *file_of(struct code_files *files, const struct mapped_file *mapped)
{
	struct code_file new = { .path = mapped->path, .inode = mapped->inode };

	vec_for(file, &files->files) {
		if ((*file)->path == mapped->path && (*file)->inode == mapped->inode)
			return *file;
	}
	return *vec_push(&files->files) = xmemdup(&new, sizeof(new));
}

/* The address that the code at that offset was linked for, or 0. */
static __u64 linked_address(const struct image *image, __u64 offset)
{
	vec_for(segment, &image->segments) {
		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz)
			return segment->p_vaddr + offset - segment->p_offset;
	}
	return 0;
}

/*
 * Go always keeps frame pointers. On arm64 it saves them just below the stack pointer, so the first
 * is not in the copy of the stack, and the frame's size has to come from the unwind table.
 */
static struct unwind_rules go_rules(struct image *image, __u64 address)
{
	struct unwind_rules rules;

	if (NATIVE_MACHINE != EM_AARCH64 || !unwind_rules_at(image, address, &rules))
		return unwind_rules_of_frame_pointer();
	rules.registers[REGISTER_FRAME] = (struct unwind_rule){ -8, RULE_CFA, false };
	return rules;
}

/* A function without a symbol is named as FUNC would name it. */
static void describe(struct code_files *files, const struct code_file *file,
		     struct code_place *place)
{
	struct catalog *catalog = file->catalog;
	__u64 address = catalog ? linked_address(catalog->image, place->offset) : 0;
	const struct extent *extent = address ? extents_find(&catalog->extents, address) : NULL;
	const struct symbol *symbol =
		extent ? names_best_at(&catalog->symbols, extent->start) : NULL;
	AUTO_FREE char *name = symbol	? names_display(symbol)
			       : extent ? xasprintf("%s:%#llx", basename(file->path), extent->start)
					: xstrdup(basename(file->path));

	place->binary = catalog ? catalog->image->binary : NULL;
	place->into_function = extent ? address - extent->start : place->offset;
	if (!address) {
		vec_push(&place->frames)->name = names_intern(&files->names, name);
		return;
	}
	lines_add_frames(catalog->image, address, name, &files->names, &place->frames);
	if (symbol && catalog->image->binary->is_go &&
	    (symbol->goroutine || symbol->is_go_assembly)) {
		place->has_rules = true;
		place->rules = go_rules(catalog->image, address);
		place->rules.is_outermost =
			!strncmp(name, "runtime.goexit", strlen("runtime.goexit"));
	} else {
		place->has_rules = unwind_rules_at(catalog->image, address, &place->rules);
	}
	if (place->has_rules && place->rules.is_signal_frame)
		place->frames.items[place->frames.count - 1].name =
			names_intern(&files->names, "(signal)");
}

static int compare_places(const void *a, const void *b)
{
	return COMPARE(((const struct code_place *)a)->offset,
		       ((const struct code_place *)b)->offset);
}

static void place_free(void *place)
{
	vec_free(&((struct code_place *)place)->frames);
	free(place);
}

const struct code_place *code_files_look_up(struct code_files *files,
					    const struct mapped_file *mapped, pid_t pid,
					    __u64 address)
{
	struct code_file *file = file_of(files, mapped);
	struct code_place wanted = { .offset = mapped->offset + address - mapped->start };
	struct code_place **known;

	if (!file->catalog && file->tried != pid) {
		open_file(file, mapped, pid);
		tdestroy(take_ptr(file->places), place_free);
	}
	known = xcheck(tsearch(&wanted, &file->places, compare_places));
	if (*known == &wanted) {
		*known = xmemdup(&wanted, sizeof(wanted));
		describe(files, file, *known);
	}
	return *known;
}

static void close_file(struct code_file *file)
{
	if (file->catalog)
		catalog_free(take_ptr(file->catalog));
	tdestroy(take_ptr(file->places), place_free);
	file->path = NULL;
}

/* There is no lease on a file that was open for writing. */
static bool is_being_written(const struct image *image)
{
	struct stat now;

	if (image->lease_fd >= 0)
		return fcntl(image->lease_fd, F_GETLEASE) != F_RDLCK;
	return !fstat(image->binary->fd, &now) &&
	       (now.st_size != image->binary->size ||
		memcmp(&now.st_mtim, &image->binary->modified, sizeof(now.st_mtim)) != 0);
}

void code_files_let_writers_in(struct code_files *files)
{
	vec_for(file, &files->files) {
		if ((*file)->catalog && is_being_written((*file)->catalog->image))
			close_file(*file);
	}
}

void code_files_clear(struct code_files *files)
{
	vec_for(file, &files->files) {
		close_file(*file);
		free(*file);
	}
	vec_free(&files->files);
	names_clear(&files->names);
}
