// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/extents.h"

#include <dwarf.h>
#include <sys/param.h>

#include "target/code/region.h"
#include "target/elf/cfi.h"

void extents_init(struct extents *extents, struct image *image, const struct symbols *symbols)
{
	struct extent *last = NULL;

	*extents = (struct extents){ .image = image, .symbols = symbols };
	vec_for(symbol, symbols) {
		if (!symbol->size)
			continue;
		if (!last || last->start != symbol->address) {
			last = vec_push(&extents->named);
			*last = (struct extent){ .start = symbol->address, .symbol = symbol };
		}
		last->end = MAX(last->end, symbol->address + symbol->size);
	}
}

/* Every toolchain for these two architectures writes ranges as two relative 32-bit numbers. */
static void add_record(struct extents *extents, Elf_Data *data, __u64 data_address,
		       const Dwarf_FDE *fde)
{
	const unsigned char *ident = extents->image->bytes;
	Dwarf_CFI_Entry cie;
	__s32 range[2];
	Dwarf_Off next;
	__u64 start;

	if (fde->end - fde->start < (ptrdiff_t)sizeof(range) ||
	    dwarf_next_cfi(ident, data, true, fde->CIE_pointer, &next, &cie) ||
	    !dwarf_cfi_cie_p(&cie) ||
	    cfi_range_encoding(&cie.cie) != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
		return;
	/* The record of a signal trampoline starts a byte early, not at an instruction. */
	if (strchr(cie.cie.augmentation, 'S'))
		return;
	memcpy(range, fde->start, sizeof(range));
	start = data_address + (fde->start - (const __u8 *)data->d_buf) + range[0];
	if (range[1] > 0 && (size_t)range[1] <= image_code(extents->image, start).size)
		*vec_push(&extents->unwound) =
			(struct extent){ .start = start, .end = start + range[1] };
}

static int compare_extents(const void *a, const void *b)
{
	const struct extent *left = a;
	const struct extent *right = b;

	return COMPARE(left->start, right->start) ?: COMPARE(left->end, right->end);
}

static void read_unwind_records(struct extents *extents)
{
	const struct image *image = extents->image;
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(image_section(image->elf, ".eh_frame", &header), NULL);
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	extents->unwound_read = true;
	if (!data || !data->d_buf)
		return;
	for (Dwarf_Off at = 0; !dwarf_next_cfi(image->bytes, data, true, at, &next, &entry);
	     at = next) {
		if (!dwarf_cfi_cie_p(&entry))
			add_record(extents, data, header.sh_addr, &entry.fde);
	}
	vec_sort(&extents->unwound, compare_extents);
}

static struct extent *list_find(const struct extent_list *list, __u64 address)
{
	size_t low = vec_lower_bound(extent, list, extent->start <= address);

	return low && address < list->items[low - 1].end ? &list->items[low - 1] : NULL;
}

struct extent *extents_find(struct extents *extents, __u64 address)
{
	struct extent *named = list_find(&extents->named, address);

	if (named)
		return named;
	if (!extents->unwound_read)
		read_unwind_records(extents);
	return list_find(&extents->unwound, address);
}

static __u64 section_end(const struct image *image, __u64 address)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    address - header.sh_addr < header.sh_size)
			return header.sh_addr + header.sh_size;
	}
	return address;
}

void extents_assume(struct extents *extents, __u64 address)
{
	const struct symbols *symbols = extents->symbols;
	struct extent_list *named = &extents->named;
	struct extent made = { .start = address, .symbol = symbols_at(symbols, address) };
	size_t next;

	if (!made.symbol || extents_find(extents, address))
		return;
	made.end = MIN(section_end(extents->image, address),
		       address + image_code(extents->image, address).size);
	next = vec_lower_bound(symbol, symbols, symbol->address <= address);
	if (next < symbols->count)
		made.end = MIN(made.end, symbols->items[next].address);
	next = vec_lower_bound(other, &extents->unwound, other->start <= address);
	if (next < extents->unwound.count)
		made.end = MIN(made.end, extents->unwound.items[next].start);
	if (made.end <= address)
		return;
	next = vec_lower_bound(other, named, other->start <= address);
	vec_push(named);
	memmove(&named->items[next + 1], &named->items[next],
		(named->count - 1 - next) * sizeof(made));
	named->items[next] = made;
}

struct extent *extents_before(struct extents *extents, const struct extent *extent)
{
	struct extent *before = NULL;

	for (__u64 back = 1; !before && back <= PADDING_MAX_BYTES; back++)
		before = extents_find(extents, extent->start - back);
	return before;
}

static int compare_parents(const struct symbol *symbol, const char *name, size_t length)
{
	return COMPARE(symbol->parent_length, length) ?: memcmp(symbol->name, name, length);
}

static int compare_suffixed(const void *a, const void *b)
{
	const struct symbol *left = *(const struct symbol *const *)a;
	const struct symbol *right = *(const struct symbol *const *)b;

	return compare_parents(left, right->name, right->parent_length) ?: COMPARE(left, right);
}

const struct symbol *extents_suffixed(struct extents *extents, const char *name, size_t index)
{
	size_t length = strlen(name);

	if (!extents->suffixed_sorted) {
		vec_for(symbol, extents->symbols) {
			if (symbol->parent_length)
				*vec_push(&extents->suffixed) = symbol;
		}
		vec_sort(&extents->suffixed, compare_suffixed);
		extents->suffixed_sorted = true;
	}
	index += vec_lower_bound(other, &extents->suffixed,
				 compare_parents(*other, name, length) < 0);
	if (index >= extents->suffixed.count ||
	    compare_parents(extents->suffixed.items[index], name, length))
		return NULL;
	return extents->suffixed.items[index];
}

static void list_clear(struct extent_list *list)
{
	vec_for(extent, list) {
		region_free(extent->region);
		vec_free(&extent->jumpers);
	}
	vec_free(list);
}

void extents_clear(struct extents *extents)
{
	list_clear(&extents->named);
	list_clear(&extents->unwound);
	vec_free(&extents->suffixed);
}
