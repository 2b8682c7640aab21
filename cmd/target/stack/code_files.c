// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/stack/code_files.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "target/elf/names.h"
#include "target/func/catalog.h"

struct code_file {
	const char *path; /* NULL once it has been written to, and so holds other code */
	__u64 inode;
	dev_t dev;
	const struct binary *binary; /* of one that was added */
	struct code_file *added; /* the same file, which stands for this one; or NULL */
	pid_t tried; /* the process through which it was last looked for */
	struct catalog *catalog; /* or NULL */
	void *places; /* a tree, by offset */
};

static struct mapping mapping_of(const struct mapped_file *mapped, pid_t pid)
{
	return (struct mapping){ mapped->start,	    mapped->end,	  mapped->offset,
				 mapped->inode,	    (char *)mapped->path, .thread = pid,
				 .dev = mapped->dev };
}

/* Every 64-bit process has the same vDSO as this one. Its section headers come last. */
static int open_vdso(struct binary **out)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	AUTO_CLOSE int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	if (fd < 0 || write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
		return -ENOENT;
	return binary_open(path, VDSO_PATH, out);
}

static void open_file(struct code_file *file, const struct mapped_file *mapped, pid_t pid)
{
	struct mapping mapping = mapping_of(mapped, pid);
	AUTO(binary_releasep) struct binary *binary = NULL;
	enum log_level level = log_set_level(LOG_SILENT);

	file->tried = pid;
	if (!(mapped->inode ? mapping_open(&mapping, &binary) : open_vdso(&binary)))
		catalog_open(binary, pid, &file->catalog);
	log_set_level(level);
}

void code_files_add(struct code_files *files, struct binary *binary, pid_t pid)
{
	struct code_file new = { .binary = binary };
	enum log_level level;

	vec_for(file, &files->added) {
		if ((*file)->binary == binary)
			return;
	}
	new.path = names_intern(&files->names, binary->path);
	level = log_set_level(LOG_SILENT);
	catalog_open(binary, pid, &new.catalog);
	log_set_level(level);
	*vec_push(&files->added) = *vec_push(&files->files) = xmemdup(&new, sizeof(new));
}

static struct code_file *find_added(const struct code_files *files,
				    const struct mapped_file *mapped, pid_t pid)
{
	struct mapping mapping = mapping_of(mapped, pid);

	vec_for(file, &files->added) {
		if ((*file)->catalog && mapping_is_of(&mapping, (*file)->binary))
			return *file;
	}
	return NULL;
}

bool code_files_has_added(const struct code_files *files, const struct space *space)
{
	vec_for(mapped, &space->files) {
		if (find_added(files, mapped, space->pid))
			return true;
	}
	return false;
}

bool code_files_added_changed(const struct code_files *files)
{
	vec_for(file, &files->added) {
		const struct binary *binary = (*file)->binary;

		if (!(*file)->catalog || !link_leads_to(AT_FDCWD, binary->opened_as, binary))
			return true;
	}
	return false;
}

static struct code_file *file_of(struct code_files *files, const struct mapped_file *mapped,
				 pid_t pid)
{
	struct code_file new = { mapped->path, mapped->inode, .dev = mapped->dev };

	vec_for(each, &files->files) {
		struct code_file *file = *each;

		if (file->path == new.path && file->inode == new.inode && file->dev == new.dev)
			return file->added && file->added->catalog ? file->added : file;
	}
	new.added = find_added(files, mapped, pid);
	*vec_push(&files->files) = xmemdup(&new, sizeof(new));
	return new.added ?: files->files.items[files->files.count - 1];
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

/* A part such as "f.cold" runs in the frame of "f". Static functions can share a name. */
static __u64 function_start(const struct catalog *catalog, const struct extent *extent)
{
	const struct symbol *part = extent->symbol;
	__u64 start = extent->start;

	if (!part || !part->named_as_part)
		return start;
	vec_for(symbol, &catalog->symbols) {
		if (strncmp(symbol->name, part->name, part->parent_length) != 0 ||
		    symbol->name[part->parent_length])
			continue;
		if (symbol->source && part->source && !strcmp(symbol->source, part->source))
			return symbol->address;
		if (!symbol->source || !part->source)
			start = symbol->address;
	}
	return start;
}

__u64 code_files_function_at(const struct code_files *files, const struct binary *binary,
			     __u64 offset)
{
	vec_for(file, &files->added) {
		struct catalog *catalog = (*file)->binary == binary ? (*file)->catalog : NULL;
		const struct extent *extent =
			catalog ? extents_find(&catalog->extents,
					       linked_address(catalog->image, offset))
				: NULL;

		if (extent)
			return image_offset(catalog->image, function_start(catalog, extent));
	}
	return 0;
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
	if (extent)
		place->function = image_offset(catalog->image, function_start(catalog, extent));
	if (files->skips_lines)
		vec_push(&place->frames)->name = names_intern(&files->names, name);
	else
		lines_add_frames(catalog->image, address, name, &files->names, &place->frames);
	if (files->only_self)
		return;
	if (symbol && catalog->image->binary->is_go &&
	    (symbol->goroutine || symbol->is_go_assembly)) {
		place->has_rules = true;
		place->rules = go_rules(catalog->image, address);
		place->rules.is_outermost =
			!strncmp(name, "runtime.goexit", strlen("runtime.goexit"));
	} else if (image_is_stub(catalog->image, address)) {
		place->has_rules = true;
		place->rules = unwind_rules_without_frame();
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
	struct code_file *file = file_of(files, mapped, pid);
	struct code_place wanted = { .offset = mapped->offset + address - mapped->start };
	struct code_place **known;

	if (!file->catalog && file->tried != pid && !files->only_self) {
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
	vec_free(&files->added);
	names_clear(&files->names);
}
