// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/slowdown.h"

#include <math.h>

#include "base/clock.h"

#define MAX_NAMED 3
/* A function with a smaller share of the cost is not worth leaving out. */
#define MIN_SHARE 0.05

static int compare_costs(const void *a, const void *b)
{
	return COMPARE(((const struct func_cost *)b)->ns, ((const struct func_cost *)a)->ns);
}

static void put_duration(FILE *out, double ns)
{
	if (ns >= NS_PER_S)
		fprintf(out, "%.2f s", floor(100 * ns / NS_PER_S) / 100);
	else if (ns >= NS_PER_MS)
		fprintf(out, "%.0f ms", floor(ns / NS_PER_MS));
	else
		fprintf(out, "%.0f us", floor(ns / NS_PER_US));
}

void slowdown_put_costliest(FILE *out, struct func_costs *costs, const char *lead, bool always)
{
	double total_ns = 0;
	size_t named = 0;

	vec_for(cost, costs)
		total_ns += cost->ns;
	vec_sort(costs, compare_costs);
	vec_for(cost, costs) {
		double share = cost->ns / total_ns;

		if (named < MAX_NAMED && (always || (costs->count > 1 && share >= MIN_SHARE)) &&
		    (!named || share >= MIN_SHARE))
			fprintf(out, "%s %s (%.0f%%)", named++ ? "," : lead, cost->name,
				100 * share);
	}
}

void slowdown_note(struct snapshot *snapshot, double cost_ns, double held_ns,
		   struct func_costs *costs)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = xcheck(open_memstream(&text, &size));

	fputs("the probes have cost the target about ", out);
	put_duration(out, cost_ns);
	fputs(" of CPU time in ", out);
	put_duration(out, (double)snapshot->elapsed_ns);
	if (held_ns) {
		fputs(", and its children have waited ", out);
		put_duration(out, held_ns);
		fputs(" for theirs", out);
	}
	slowdown_put_costliest(out, costs, "; for less, leave out", false);
	fclose(out);
	notes_add(&snapshot->notes, NOTE_SLOWDOWN, "%s", text);
}
