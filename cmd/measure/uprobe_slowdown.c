// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* About how much time the probes have taken from the target, and which functions are to blame. */
#include "base/clock.h"
#include "measure/uprobe_state.h"

#define MOST_NAMED 3
/* A function with a smaller share of the cost is not worth leaving out. */
#define SMALLEST_SHARE 0.05

struct burden {
	const char *name;
	double ns;
};

static int compare_burdens(const void *a, const void *b)
{
	return COMPARE(((const struct burden *)b)->ns, ((const struct burden *)a)->ns);
}

static double burden_ns(const struct uprobes *uprobes, const struct subject *subject,
			const struct tab *tab)
{
	double entry_ns = uprobes->tariffs[subject_toll(subject)].toll_ns;
	double again_ns = uprobes->tariffs[INSN_EMULATED].toll_ns;
	double exit_ns = 0;

	if (subject->pairing == PAIR_SITES && !subject_is_instant(subject))
		exit_ns = uprobes->tariffs[INSN_RET].toll_ns;
	return (double)tab->runs * (entry_ns + exit_ns) +
	       (double)tab->repeats * (entry_ns + again_ns);
}

static void put_duration(FILE *out, double ns)
{
	if (ns >= NS_PER_S)
		fprintf(out, "%.1f s", ns / NS_PER_S);
	else if (ns >= NS_PER_MS)
		fprintf(out, "%.0f ms", ns / NS_PER_MS);
	else
		fprintf(out, "%.0f us", ns / NS_PER_US);
}

static void put_culprits(FILE *out, const struct burden *burdens, size_t count, double total_ns)
{
	for (size_t i = 0; i < count && i < MOST_NAMED; i++) {
		double share = burdens[i].ns / total_ns;

		if (share >= SMALLEST_SHARE)
			fprintf(out, "%s %s (%.0f%%)", i ? "," : "; for less, leave out",
				burdens[i].name, 100 * share);
	}
}

void uprobes_note_slowdown(const struct uprobes *uprobes, const struct tab *tabs,
			   struct snapshot *snapshot)
{
	VEC(struct burden) burdens = {};
	AUTO_FREE char *text = NULL;
	__u64 held_ns = scope_held_ns(uprobes->scope);
	double total_ns = 0;
	size_t size;
	FILE *out;

	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct subject *subject = &uprobes->subjects[i];
		double ns = tabs[i].runs ? burden_ns(uprobes, subject, &tabs[i]) : 0;

		if (ns > 0)
			*vec_push(&burdens) = (struct burden){ subject->target->name, ns };
		total_ns += ns;
	}
	if (!burdens.count)
		return;
	vec_sort(&burdens, compare_burdens);
	out = xcheck(open_memstream(&text, &size));
	fputs("the probes have cost the target about ", out);
	put_duration(out, total_ns);
	fputs(" of CPU time in ", out);
	put_duration(out, (double)snapshot->elapsed_ns);
	if (held_ns) {
		fputs(", and its children have waited ", out);
		put_duration(out, (double)held_ns);
		fputs(" for theirs", out);
	}
	if (burdens.count > 1)
		put_culprits(out, burdens.items, burdens.count, total_ns);
	fclose(out);
	notes_add(&snapshot->notes, "slowdown", "%s", text);
	vec_free(&burdens);
}
