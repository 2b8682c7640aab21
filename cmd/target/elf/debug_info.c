// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/debug_info.h"

#include <dwarf.h>
#include <libgen.h>
#include <sys/stat.h>

Elf *debug_info_elf(struct image *image)
{
	Elf *elf = NULL;
	GElf_Addr address;
	GElf_Sym symbol;

	/* libdwfl gives the debug file only as the place that a symbol comes from. */
	dwfl_module_getsym_info(image->module, 1, &symbol, &address, NULL, &elf, NULL);
	return elf ?: image->elf;
}

/* libdw inflates the sections in place, and passes over those whose method it does not know. */
static bool stays_compressed(Elf *elf)
{
	static const char *const names[] = { ".debug_info", ".debug_abbrev", ".debug_line",
					     ".debug_str" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (image_section(elf, names[i], &header) && header.sh_flags & SHF_COMPRESSED)
			return true;
	}
	return false;
}

Dwarf *debug_info_open(struct image *image, const char *loss)
{
	Dwarf_Addr bias = 0;
	Dwarf *dwarf;

	if (image->dwarf_sought)
		return image->dwarf;
	image->dwarf_sought = true;
	dwarf = dwfl_module_getdwarf(image->module, &bias);
	if (stays_compressed(dwarf ? dwarf_getelf(dwarf) : debug_info_elf(image)))
		log_warn(
			"cannot read the debug information of %s, so %s: it is compressed in a way that elfutils %s does not know, such as zstd; run 'objcopy --compress-debug-sections=zlib' on it",
			image->binary->path, loss, dwfl_version(image->dwfl));
	else if (!bias)
		image->dwarf = dwarf;
	return image->dwarf;
}

static const char *string_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* `name` may be absolute. */
static char *path_in(const char *folder, const char *name)
{
	return *name == '/' ? xstrdup(name) : xasprintf("%s/%s", folder, name);
}

static bool is_special_file(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_in(folder, name);
	struct stat status;

	return !stat(path, &status) && !S_ISREG(status.st_mode);
}

/*
 * libdw opens the name beside the file that has the skeleton, and then in the compiler's directory.
 * Opening a FIFO would block, and opening a device can have effects.
 */
static bool is_safe_to_open(struct image *image, Dwarf_Die *skeleton, const char *name)
{
	const char *debug_file = NULL;
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *compiled_in = NULL;
	const char *folder;

	dwfl_module_info(image->module, NULL, NULL, NULL, NULL, NULL, NULL, &debug_file);
	path = realpath(debug_file ?: image->binary->attach_path, NULL)
		       ?: xstrdup(image->binary->path);
	folder = dirname(path);
	compiled_in = path_in(folder, string_of(skeleton, DW_AT_comp_dir) ?: ".");
	return !is_special_file(folder, name) && !is_special_file(compiled_in, name);
}

struct debug_unit debug_info_unit(struct image *image, Dwarf_Die *skeleton, const char *loss)
{
	const char *name =
		string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);
	Dwarf_Die tree = {};

	if (!name)
		return (struct debug_unit){ *skeleton, *skeleton, false };
	if (is_safe_to_open(image, skeleton, name) &&
	    !dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, &tree, NULL, NULL, NULL) && tree.cu)
		return (struct debug_unit){ *skeleton, tree, false };
	if (!image->lacks_split_unit)
		log_warn(
			"cannot read %s, which has debug information of %s, so %s: put that build's .dwo files beside it; a .dwp file needs elfutils 0.191, and this is %s",
			name, image->binary->path, loss, dwfl_version(image->dwfl));
	image->lacks_split_unit = true;
	return (struct debug_unit){ *skeleton, *skeleton, true };
}

/* clang writes no table of the units' addresses, which is all that libdw 0.188 looks at. */
static bool find_skeleton(Dwarf *dwarf, __u64 address, Dwarf_Die *unit)
{
	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL);) {
		if (unit->cu && dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
}

bool debug_info_unit_at(struct image *image, __u64 address, const char *loss,
			struct debug_unit *unit)
{
	Dwarf *dwarf = debug_info_open(image, loss);
	Dwarf_Die skeleton;

	if (!dwarf || !find_skeleton(dwarf, address, &skeleton))
		return false;
	*unit = debug_info_unit(image, &skeleton, loss);
	return true;
}
