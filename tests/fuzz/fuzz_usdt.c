// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* USDT notes: their places, semaphores and operands, as `uprobe list` and `span` take them. */
#include <stdint.h>

#include "section.h"
#include "target/code/registers.h"
#include "target/func/span.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_place(const struct arg_place *place)
{
	__u16 last = register_offset(REGISTER_STACK);

	if (place->source != ARG_NOWHERE &&
	    (__builtin_popcount(place->size) != 1 || place->size > 8 || place->reg > last ||
	     place->second_reg > last))
		abort();
}

/* The kernel will write to the semaphore, and the probe will read the places. */
static void check_points(const struct func_plan *plan)
{
	vec_for(point, &plan->points) {
		if (point->offset >= DATA_START || point->semaphore % 2 ||
		    (point->semaphore &&
		     (point->semaphore < DATA_START || point->semaphore >= DATA_END)))
			abort();
		for (size_t i = 0; i < ARG_SLOTS; i++)
			check_place(&point->places.args[i]);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct arg_specs specs = { { { 1, .type = ARG_STR },
						  { 2, .type = ARG_S32 },
						  { 3, .type = ARG_S64 },
						  { 4, .type = ARG_PTR },
						  { 12, .type = ARG_U64 } },
						.count = 5 };
	struct catalog *catalog = catalog_with_section(".note.stapsdt", SHT_NOTE, data, size);
	AUTO(targets_clear) struct targets targets = {};
	size_t count = usdt_add_matches(catalog, "*", &targets);

	for (size_t i = 0; i < count; i++) {
		struct span_selector span = {
			{ { .glob = targets.items[i]->name },
			  { .glob = targets.items[(i + 1) % count]->name } }
		};

		span_add(&span, (struct catalog *[]){ catalog, catalog }, &specs, &targets);
	}
	usdt_reject(catalog, "marked:begun");
	vec_for(target, &targets)
		check_points(func_plan(*target));
	catalog_free(catalog);
	return 0;
}
