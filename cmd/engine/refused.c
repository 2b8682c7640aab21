// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/refused.h"

struct refusal {
	const struct target *target;
	const char *method;
	char *why;
};

struct refused {
	struct probe probe;
	const struct metric_set *metrics;
	VEC(struct refusal) refusals;
};

static int refused_read(struct probe *probe, struct snapshot *snapshot)
{
	const struct refused *refused = container_of(probe, struct refused, probe);
	const struct metric_set *metrics = refused->metrics;

	vec_for(refusal, &refused->refusals) {
		struct series *series = snapshot_add(snapshot, refusal->target, refusal->method);

		series->error = xstrdup(refusal->why);
		for (size_t i = 0; i < metrics->count; i++) {
			if (!metrics->defaulted || metrics->items[i].source != METRIC_PERF)
				series_add(series, &metrics->items[i]);
		}
	}
	return 0;
}

static void refused_free(struct probe *probe)
{
	struct refused *refused = container_of(probe, struct refused, probe);

	vec_for(refusal, &refused->refusals)
		free(refusal->why);
	vec_free(&refused->refusals);
	free(refused);
}

void refused_add(struct probe **refused, const struct probe_config *config, struct probes *probes,
		 const struct target *target, const char *method, const char *why)
{
	static const struct probe_ops ops = { .read = refused_read, .free = refused_free };

	if (!*refused) {
		struct refused *fresh = xcalloc(1, sizeof(*fresh));

		fresh->probe = (struct probe){ .ops = &ops, .fd = -1 };
		fresh->metrics = &config->metrics;
		*refused = *vec_push(probes) = &fresh->probe;
	}
	*vec_push(&container_of(*refused, struct refused, probe)->refusals) =
		(struct refusal){ .target = target, .method = method, .why = xstrdup(why) };
}
