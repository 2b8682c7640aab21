// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/symbols.h"

struct symbol *symbols_add(struct symbols *symbols, const struct image *image, const char *name,
			   __u64 address, __u64 size)
{
	struct code code = image_code(image, address);
	struct symbol *symbol;
	const char *at;

	if (!name || !*name || *name == '@' || !code.size)
		return NULL;
	at = image->binary->is_go ? NULL : strchr(name, '@');
	symbol = vec_push(symbols);
	symbol->name = name;
	if (at || image->binary->is_go)
		symbol->name = *vec_push(&symbols->copies) =
			xcheck(at ? strndup(name, at - name) : strdup(name));
	symbol->address = address;
	symbol->size = size <= code.size ? size : 0;
	if (at) {
		symbol->old_version = at[1] != '@';
		symbol->version = at + 1 + !symbol->old_version;
	}
	return symbol;
}

const struct symbol *symbols_at(const struct symbols *symbols, __u64 address)
{
	size_t low = vec_lower_bound(symbol, symbols, symbol->address < address);

	return low < symbols->count && symbols->items[low].address == address ? &symbols->items[low]
									      : NULL;
}

void symbols_clear(struct symbols *symbols)
{
	vec_for(symbol, symbols) {
		free(symbol->stem);
		free(symbol->demangled);
		free(symbol->demangled_stem);
		free(symbol->bare);
		free(symbol->generic);
		free(symbol->instance);
	}
	vec_for(copy, &symbols->copies)
		free(*copy);
	vec_free(&symbols->copies);
	vec_free(symbols);
}
