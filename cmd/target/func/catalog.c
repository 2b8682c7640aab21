// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/catalog.h"

#include <errno.h>

#include "base/text.h"
#include "cli/value.h"
#include "target/code/parts.h"
#include "target/elf/generics.h"
#include "target/elf/ifunc.h"
#include "target/elf/inlined.h"
#include "target/elf/names.h"

int catalog_open(struct binary *binary, pid_t pid, struct catalog **out)
{
	struct catalog *catalog;
	struct image *image;
	int err = image_open(binary, pid, &image);

	if (err)
		return err;
	catalog = xcalloc(1, sizeof(*catalog));
	catalog->image = image;
	symbols_read(image, &catalog->symbols);
	names_prepare(&catalog->symbols, binary->is_go);
	extents_init(&catalog->extents, image, &catalog->symbols);
	*out = catalog;
	return 0;
}

void catalog_free(struct catalog *catalog)
{
	vec_free(&catalog->picks);
	vec_for(symbol, &catalog->unnamed)
		free(*symbol);
	vec_free(&catalog->unnamed);
	extents_clear(&catalog->extents);
	symbols_clear(&catalog->symbols);
	image_free(catalog->image);
	free(catalog);
}

static void pick_implementations(struct catalog *catalog, struct pick pick)
{
	struct implementations found;

	ifunc_find(&catalog->extents, pick.address, &found);
	pick.error = found.error;
	pick.chosen = found.chosen;
	pick.alternative = found.count > 1;
	if (found.error)
		*vec_push(&catalog->picks) = pick;
	vec_for(address, &found) {
		pick.address = *address;
		*vec_push(&catalog->picks) = pick;
	}
	vec_free(&found);
}

static bool is_part(struct catalog *catalog, const struct symbol *symbol)
{
	return symbol->named_as_part ||
	       code_role_at(&catalog->extents, symbol->address) == ROLE_PART;
}

/* How closely a symbol fits an exact name. Only the closest are shown when they never ran. */
static int closeness(const struct symbol *symbol, const struct name_pattern *pattern)
{
	enum name_match match = names_match(symbol, pattern);

	return match == MATCH_NONE ? 0 : 2 * (int)match + !symbol->old_version;
}

static bool pick_matches(struct catalog *catalog, struct name_pattern pattern, size_t selector)
{
	VEC(const struct symbol *) matches = { 0 };
	int closest = 0;

	names_find_key(&pattern);
	vec_for(symbol, &catalog->symbols) {
		int fit = closeness(symbol, &pattern);

		if (!fit || is_part(catalog, symbol))
			continue;
		*vec_push(&matches) = symbol;
		if (fit > closest)
			closest = fit;
	}
	vec_for(match, &matches) {
		struct pick pick = {
			.symbol = *match,
			.address = (*match)->address,
			.selector = selector,
			.named = pattern.literal && closeness(*match, &pattern) == closest,
		};

		if (pick.symbol->ifunc)
			pick_implementations(catalog, pick);
		else
			*vec_push(&catalog->picks) = pick;
	}
	vec_free(&matches);
	return closest;
}

static bool parse_address(const char *text, __u64 *address)
{
	return !strncasecmp(text, "0x", 2) && value_number(text, 0, UINT64_MAX, address);
}

/* Why no function is known to begin there, or NULL. */
static char *check_address(struct catalog *catalog, __u64 address)
{
	const struct extent *extent = extents_find(&catalog->extents, address);
	const struct symbol *symbol = symbols_at(&catalog->symbols, address);
	static const char part[] =
		"the code there is never called, but is a part of another function";

	if (symbol)
		return is_part(catalog, symbol) ? xstrdup(part) : NULL;
	if (!image_code(catalog->image, address).size)
		return xstrdup(
			"the file has no code there; give an address as objdump -d shows it");
	if (!extent || image_is_stub(catalog->image, address))
		return xstrdup("neither a symbol nor an unwind record says that one begins there");
	if (extent->start != address)
		return xasprintf("that is inside the function at %#llx", extent->start);
	return code_role_at(&catalog->extents, address) == ROLE_FUNCTION ? NULL : xstrdup(part);
}

static bool pick_address(struct catalog *catalog, __u64 address, size_t selector)
{
	AUTO_FREE char *why_not = check_address(catalog, address);
	const struct symbol *symbol = symbols_at(&catalog->symbols, address);

	if (why_not)
		return false;
	if (!symbol || symbol->ifunc) {
		struct symbol made = { .address = address, .spelled = true };

		made.name = *vec_push(&catalog->symbols.copies) = xasprintf("%#llx", address);
		symbol = *vec_push(&catalog->unnamed) = xmemdup(&made, sizeof(made));
	}
	*vec_push(&catalog->picks) = (struct pick){ symbol, address, selector, .named = true };
	return true;
}

/* Why a name that is in the symbol table was not picked, or NULL. */
static char *explain_near_miss(struct catalog *catalog, const struct name_pattern *pattern)
{
	struct name_pattern any_version = *pattern;

	any_version.version = NULL;
	vec_for(symbol, &catalog->symbols) {
		if (names_match(symbol, &any_version) != MATCH_WHOLE)
			continue;
		if (is_part(catalog, symbol))
			return xasprintf("%s is never called, but is a part of %s", symbol->name,
					 symbol->stem ? symbol->bare ?: symbol->stem
						      : "another function");
		if (symbol->version)
			return xasprintf("did you mean '%s@%s'?", symbol->name, symbol->version);
		return xasprintf("%s has no version", symbol->name);
	}
	return NULL;
}

static bool is_imported(const struct image *image, const char *name)
{
	GElf_Shdr header;
	Elf_Data *table = elf_getdata(image_section(image->elf, ".dynsym", &header), NULL);
	GElf_Sym entry;

	for (int i = 1; gelf_getsym(table, i, &entry); i++) {
		const char *found = elf_strptr(image->elf, header.sh_link, entry.st_name);

		if (entry.st_shndx == SHN_UNDEF && found && !strcmp(found, name))
			return true;
	}
	return false;
}

static bool is_always_inlined(struct image *image, const char *name)
{
	AUTO(inlined_clear) struct inlined inlined;

	inlined_read(image, NULL, 0, &inlined);
	return inlined_has_name(&inlined, name);
}

static char *explain_miss(struct catalog *catalog, const struct name_pattern *pattern)
{
	__u64 address;
	char *near_miss = parse_address(pattern->name, &address)
				  ? check_address(catalog, address)
				  : explain_near_miss(catalog, pattern);
	const char *nearest;

	if (near_miss)
		return near_miss;
	if (is_imported(catalog->image, pattern->name))
		return xasprintf("it comes from a library, so name that, as in libc:%s",
				 pattern->name);
	if (pattern->literal && is_always_inlined(catalog->image, pattern->name))
		return xstrdup(
			"every call of it was inlined, so mark it noinline or name a caller");
	nearest = pattern->literal ? names_nearest(&catalog->symbols, pattern->name) : NULL;
	if (nearest)
		return xasprintf("did you mean '%s'?", nearest);
	if (catalog->symbols.stripped)
		return xstrdup(
			"the file is stripped, so install its debug symbols, or give the function's address as 0xADDRESS");
	return xasprintf("'bpfprof uprobe list' with %s:'*' shows them all",
			 catalog->image->binary->path);
}

/* Cuts the version off `glob`, into which the pattern points. */
static struct name_pattern pattern_of(const struct catalog *catalog, char *glob)
{
	char *at = catalog->image->binary->is_go ? NULL : strchr(glob, '@');
	struct name_pattern pattern = { .name = glob };

	if (at) {
		pattern.version = at + strspn(at, "@");
		*at = '\0';
	}
	pattern.literal = !text_is_glob(glob) && !strchr(glob, '\\');
	return pattern;
}

/*
 * Names such as `f(char*)` and `main.(*T).M` look like patterns, so they are tried as names first.
 */
static bool pick_name_or_glob(struct catalog *catalog, struct name_pattern pattern, size_t selector)
{
	struct name_pattern exact = pattern;

	exact.literal = true;
	return pick_matches(catalog, exact, selector) ||
	       (!pattern.literal && pick_matches(catalog, pattern, selector));
}

bool catalog_try(struct catalog *catalog, const char *glob, size_t selector)
{
	AUTO_FREE char *name = xstrdup(glob);
	struct name_pattern pattern = pattern_of(catalog, name);
	/* Go's stack traces and profiles write every instance as `main.Sum[...]`. */
	AUTO_FREE char *plain = strstr(name, "[...]") ? generics_plain_name(name, true) : NULL;
	__u64 address;

	if (parse_address(glob, &address))
		return pick_address(catalog, address, selector);
	if (pick_name_or_glob(catalog, pattern, selector))
		return true;
	pattern.generic = true;
	pattern.name = plain ?: name;
	return pick_name_or_glob(catalog, pattern, selector);
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(((const struct pick *)a)->address, ((const struct pick *)b)->address);
}

bool catalog_drop(struct catalog *catalog, const char *glob)
{
	size_t count = catalog->picks.count;
	bool found = catalog_try(catalog, glob, 0);
	size_t matches = catalog->picks.count - count;
	struct pick *picks = catalog->picks.items;

	if (!matches)
		return found;
	qsort(picks + count, matches, sizeof(*picks), compare_addresses);
	catalog->picks.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!bsearch(&picks[i], picks + count, matches, sizeof(*picks), compare_addresses))
			picks[catalog->picks.count++] = picks[i];
	}
	return true;
}

int catalog_select(struct catalog *catalog, const char *glob, size_t selector)
{
	AUTO_FREE char *name = xstrdup(glob);
	struct name_pattern pattern = pattern_of(catalog, name);
	AUTO_FREE char *reason = NULL;

	if (catalog_try(catalog, glob, selector))
		return 0;
	reason = explain_miss(catalog, &pattern);
	return log_err(-ENOENT, "no function in %s matches '%s': %s", catalog->image->binary->path,
		       glob, reason);
}
