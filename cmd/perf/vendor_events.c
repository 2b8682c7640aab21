// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/vendor_events.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

/* The event that `name` begins with, before its unit mask. libpfm4 lists absent PMUs too. */
static bool find_event(const pfm_pmu_info_t *pmu, const char *name, pfm_event_info_t *event)
{
	size_t length = strcspn(name, ".");

	for (int i = pmu->first_event; i >= 0; i = pfm_get_event_next(i)) {
		*event = (pfm_event_info_t){ .size = sizeof(*event) };
		if (!pfm_get_event_info(i, PFM_OS_NONE, event) &&
		    !strncasecmp(event->name, name, length) && !event->name[length])
			return true;
	}
	return false;
}

static int explain_unit_masks(const char *name, const pfm_event_info_t *event)
{
	AUTO_FREE char *choices = NULL;

	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		text_append(&choices, ", ", event->name);
		text_append(&choices, ".", mask.name);
	}
	choices = choices ?: xstrdup(event->name);
	for (char *letter = choices; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return log_err(-EUSAGE, "%s: this CPU spells that event otherwise; write one of %s", name,
		       choices);
}

static bool encode(const pfm_pmu_info_t *pmu, const char *name, struct perf_event_attr *attr)
{
	AUTO_FREE char *whole = xasprintf("%s::%s", pmu->name, name);
	pfm_perf_encode_arg_t request = { .attr = attr, .size = sizeof(request) };

	/* libpfm4 takes ".u" for a mode, which would be lost here. */
	return !pfm_get_os_event_encoding(whole, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
					  &request) &&
	       !attr->exclude_user && !attr->exclude_kernel;
}

int vendor_event_encode(const char *name, __u32 pmu_type, struct metric *metric)
{
	pfm_event_info_t misspelt = {};
	bool is_known = false;

	/* An operand may be a plain word or an object file, and Intel has an event `arith`. */
	if (!strpbrk(name, "_.") || strchr(name, ',') || !fnmatch("*.o", name, 0) ||
	    pfm_initialize())
		return -ENOENT;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };
		struct perf_event_attr attr = {};
		pfm_event_info_t event;

		if (pfm_get_pmu_info(id, &pmu) || pmu.type != PFM_PMU_TYPE_CORE ||
		    !find_event(&pmu, name, &event))
			continue;
		is_known = true;
		if (!pmu.is_present)
			continue;
		if (!encode(&pmu, name, &attr)) {
			misspelt = event;
		} else if (!pmu_type || attr.type == pmu_type) {
			metric->type = attr.type;
			metric->config[0] = attr.config;
			metric->config[1] = attr.config1;
			metric->config[2] = attr.config2;
			return 0;
		}
	}
	if (misspelt.name)
		return explain_unit_masks(name, &misspelt);
	if (!is_known)
		return -ENOENT;
	metric->unusable =
		"libpfm4 knows that name only for other CPUs; give this one's code, as in cpu/event=0xc0,umask=0x1/";
	return 0;
}
