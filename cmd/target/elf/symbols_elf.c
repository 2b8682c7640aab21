// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reads the symbol tables of ELF, and has symbols_go.c add to them. */
#include "target/elf/symbols.h"

#include <ctype.h>

#define VERSION_HIDDEN 0x8000
#define VERSIONS_MAX 1024

static struct symbol *add_function(struct symbols *symbols, const struct image *image,
				   const char *name, const GElf_Sym *entry, __u64 address)
{
	unsigned int type = GELF_ST_TYPE(entry->st_info);
	struct symbol *symbol;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry->st_shndx == SHN_UNDEF)
		return NULL;
	symbol = symbols_add(symbols, image, name, address, entry->st_size);
	if (symbol) {
		symbol->ifunc = type == STT_GNU_IFUNC;
		symbol->local = GELF_ST_BIND(entry->st_info) == STB_LOCAL;
	}
	return symbol;
}

/* libdwfl takes the best table there is: the file's, its debug file's or its MiniDebugInfo. */
static void read_best_table(struct image *image, struct symbols *symbols)
{
	int count = dwfl_module_getsymtab(image->module);
	const char *source = NULL;

	symbols->stripped = true;
	for (int i = 1; i < count; i++) {
		struct symbol *symbol;
		GElf_Addr address;
		GElf_Sym entry;
		const char *name = dwfl_module_getsym_info(image->module, i, &entry, &address, NULL,
							   NULL, NULL);

		if (!name)
			continue;
		if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
			source = *name ? name : NULL;
		symbol = add_function(symbols, image, name, &entry, address);
		if (symbol && symbol->local) {
			symbol->source = source;
			symbols->stripped = false;
		}
	}
}

static Elf_Data *section_of_type(Elf *elf, GElf_Word type, size_t *strings)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == type) {
			*strings = header.sh_link;
			return elf_getdata(section, NULL);
		}
	}
	return NULL;
}

static void read_version_names(Elf *elf, const char **names)
{
	size_t strings = 0;
	Elf_Data *data = section_of_type(elf, SHT_GNU_verdef, &strings);
	GElf_Verdaux first_name;
	GElf_Verdef version;

	for (size_t at = 0; data && at < data->d_size; at += version.vd_next) {
		if (at % 4 || !gelf_getverdef(data, (int)at, &version) || version.vd_aux % 4 ||
		    !gelf_getverdaux(data, (int)(at + version.vd_aux), &first_name))
			return;
		if (version.vd_ndx < VERSIONS_MAX && !(version.vd_flags & VER_FLG_BASE))
			names[version.vd_ndx] = elf_strptr(elf, strings, first_name.vda_name);
		if (!version.vd_next)
			return;
	}
}

/* Only the dynamic table has the version of every exported function. */
static void read_exports(struct image *image, struct symbols *symbols)
{
	const char *names[VERSIONS_MAX] = { 0 };
	size_t strings = 0;
	Elf_Data *versions = section_of_type(image->elf, SHT_GNU_versym, &strings);
	Elf_Data *table = section_of_type(image->elf, SHT_DYNSYM, &strings);
	GElf_Sym entry;

	read_version_names(image->elf, names);
	for (int i = 1; gelf_getsym(table, i, &entry); i++) {
		const char *name = elf_strptr(image->elf, strings, entry.st_name);
		struct symbol *symbol = add_function(symbols, image, name, &entry, entry.st_value);
		GElf_Versym version;

		if (symbol && gelf_getversym(versions, i, &version) &&
		    (version & ~VERSION_HIDDEN) < VERSIONS_MAX) {
			symbol->version = names[version & ~VERSION_HIDDEN];
			symbol->old_version = symbol->version && version & VERSION_HIDDEN;
		}
	}
}

static bool ends_with(const char *text, const char *end)
{
	size_t length = strlen(text);

	return length >= strlen(end) && !strcmp(text + length - strlen(end), end);
}

/* Go's linker brackets its code with two symbols, and marks the functions of its older ABI. */
static void mark_go_code(const struct image *image, struct symbols *symbols)
{
	bool has_register_abi = !image->is_x86;
	__u64 start = 0;
	__u64 end = 0;

	vec_for(symbol, symbols) {
		has_register_abi |= ends_with(symbol->name, ".abi0");
		if (!strcmp(symbol->name, "runtime.text"))
			start = symbol->address;
		else if (!strcmp(symbol->name, "runtime.etext"))
			end = symbol->address;
	}
	vec_for(symbol, symbols) {
		if (!start || symbol->address < start || (end && symbol->address >= end))
			continue;
		symbol->goroutine =
			has_register_abi && !(image->is_x86 && ends_with(symbol->name, ".abi0"));
		symbol->stem_length = strlen(symbol->name);
		if (ends_with(symbol->name, ".abi0"))
			symbol->stem_length -= strlen(".abi0");
		symbol->source = NULL;
	}
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return !strncmp(text, word, length) && (!text[length] || text[length] == '.');
}

/* Compilers name a copy or a part of a function by adding to the function's name. */
static void find_stem(struct symbol *symbol)
{
	static const char *const suffixes[] = { ".cold",   ".warm",	  ".part",
						".isra",   ".constprop",  ".lto_priv",
						".llvm",   ".localalias", ".specialized",
						".__uniq", ".__part",	  ".clone" };
	const char *name = symbol->name;

	symbol->stem_length = strlen(name);
	for (const char *dot = strchr(name + 1, '.'); dot; dot = strchr(dot + 1, '.')) {
		symbol->named_as_part |=
			is_word(dot, ".cold") || is_word(dot, ".warm") || is_word(dot, ".__part");
		if (!isdigit((unsigned char)dot[1]))
			symbol->parent_length = dot - name;
		for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !name[symbol->stem_length]; i++) {
			if (is_word(dot, suffixes[i]))
				symbol->stem_length = dot - name;
		}
	}
}

static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *left = a;
	const struct symbol *right = b;

	return COMPARE(left->address, right->address) ?:
		       strcmp(left->name, right->name) ?:
		       COMPARE(!left->version, !right->version) ?:
		       COMPARE(left->old_version, right->old_version) ?:
		       left->version		? strcmp(left->version, right->version) :
						  COMPARE(!left->source, !right->source);
}

/* A second copy of a symbol, or one that a linker made up and nothing calls. */
static bool is_redundant(const struct image *image, const struct symbol *symbol,
			 const struct symbol *previous)
{
	static const char *const veneers[] = { "e843419", "e835769", "__CortexA53843419_",
					       "__erratum_" };

	if (image->binary->is_go &&
	    (!strcmp(symbol->name, "runtime.text") || !strcmp(symbol->name, "runtime.etext") ||
	     !strcmp(symbol->name, "go:textfipsstart") || !strcmp(symbol->name, "go:textfipsend")))
		return true;
	for (size_t i = 0; !image->is_x86 && i < ARRAY_SIZE(veneers); i++) {
		if (!strncmp(symbol->name, veneers[i], strlen(veneers[i])))
			return true;
	}
	return previous && previous->address == symbol->address &&
	       !strcmp(previous->name, symbol->name) &&
	       (!symbol->version || !strcmp(previous->version, symbol->version));
}

void symbols_read(struct image *image, struct symbols *symbols)
{
	size_t kept = 0;

	read_best_table(image, symbols);
	read_exports(image, symbols);
	if (image->binary->is_go) {
		mark_go_code(image, symbols);
		vec_sort(symbols, compare_symbols);
		symbols_read_go(image, symbols);
	}
	vec_sort(symbols, compare_symbols);
	vec_for(symbol, symbols) {
		if (is_redundant(image, symbol, kept ? &symbols->items[kept - 1] : NULL))
			continue;
		if (!symbol->stem_length)
			find_stem(symbol);
		symbols->items[kept++] = *symbol;
	}
	symbols->count = kept;
}
