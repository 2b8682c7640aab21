// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/missing.h"

int missing_counters_report(struct probe_config *config, const struct counters *counters)
{
	const struct metric_set *metrics = &config->metrics;
	bool told[METRIC_SLOTS] = {};
	bool any = false;

	for (size_t i = 0; !metrics->defaulted && i < metrics->count; i++) {
		const char *why = counters->missing[i];
		AUTO_FREE char *names = NULL;
		int err;

		for (size_t n = i; why && !told[i] && n < metrics->count; n++) {
			AUTO_FREE char *earlier = NULL;

			if (!counters->missing[n] || strcmp(counters->missing[n], why) != 0)
				continue;
			earlier = names;
			names = xasprintf("%s%s%s", earlier ?: "", earlier ? ", " : "",
					  metrics->items[n].name);
			told[n] = n != i;
		}
		err = names ? probe_step_down(config, "cannot count %s: %s", names, why) : 0;
		if (err)
			return err;
		any |= why != NULL;
	}
	if (any)
		metric_set_ensure(&config->metrics, "time");
	return 0;
}
