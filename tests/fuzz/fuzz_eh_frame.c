// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* .eh_frame: the bounds of functions, a function by its address, and the rules for unwinding. */
#include <stdint.h>

#include "section.h"
#include "target/code/arg_places.h"

#define MAX_RECORDS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The unwinder indexes its registers by these. */
static void check_rules(struct image *image, __u64 address)
{
	struct unwind_rules rules;

	if (!unwind_rules_at(image, address, &rules))
		return;
	if (rules.cfa.base < 0 || rules.cfa.base >= REGISTER_COUNT)
		abort();
	for (size_t i = 0; i < REGISTER_COUNT; i++) {
		if (rules.registers[i].base < RULE_UNKNOWN ||
		    rules.registers[i].base >= REGISTER_COUNT)
			abort();
	}
	arg_place_of_caller(&rules);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct catalog *catalog = catalog_with_section(".eh_frame", SHT_PROGBITS, data, size);
	const struct extent_list *records = &catalog->extents.unwound;

	extents_find(&catalog->extents, CODE_START);
	for (size_t i = 0; i < records->count && i < MAX_RECORDS; i++) {
		const struct extent *extent = &records->items[i];
		AUTO_FREE char *address = xasprintf("%#llx", extent->start);

		if (extent->start >= extent->end || extent->end > DATA_START)
			abort();
		catalog_select(catalog, address, 0);
		check_rules(catalog->image, (extent->start + extent->end) / 2);
		check_rules(catalog->image, extent->end - 1);
	}
	catalog_free(catalog);
	return 0;
}
