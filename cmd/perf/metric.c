// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/metric.h"

#include <ctype.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include "base/mem.h"
#include "perf/pmu.h"

/* Events without a name of their own sort between the named events and `time`. */
#define ORDER_PMU_EVENT 1000U
/* Of perf's, those that bpfprof takes and the rest. */
#define MODIFIERS "ukUKpPH"
#define OTHER_MODIFIERS "hGISDWeb"

static bool counts_ns(const struct metric_def *def)
{
	if (def->source != METRIC_PERF)
		return def->source == METRIC_TIME || def->source == METRIC_CPU_TIME;
	return def->type == PERF_TYPE_SOFTWARE &&
	       (def->config == PERF_COUNT_SW_CPU_CLOCK || def->config == PERF_COUNT_SW_TASK_CLOCK);
}

static int parse_named(struct metric *metric)
{
	const struct metric_def *def = metric_def_find(metric->name);

	if (!def)
		return -ENOENT;
	snprintf(metric->name, sizeof(metric->name), "%s", def->name);
	metric->unit = counts_ns(def) ? "ns" : "count";
	metric->source = def->source;
	metric->order = (def - metric_defs) + (def->source == METRIC_PERF ? 0 : ORDER_PMU_EVENT);
	metric->on_core_pmu = def->source == METRIC_PERF && def->type != PERF_TYPE_SOFTWARE;
	metric->type = def->type;
	metric->config[0] = def->config;
	return 0;
}

/* Cuts ":u" off the name, or the "u" of perf's "cpu/.../u", and returns the letters or NULL. */
static const char *cut_modifiers(const char *word, struct metric *metric)
{
	const char *colon = strchr(word, ':');
	const char *slash = strrchr(word, '/');
	const char *end = colon ?: slash && slash != strchr(word, '/') ? slash + 1 : NULL;

	/* The end of a path is no modifier. */
	if (!end || !*end || (!colon && end[strspn(end, MODIFIERS)]))
		return NULL;
	metric->name[end - word] = '\0';
	return colon ? colon + 1 : end;
}

/* "p" asks for precise samples, which changes no count, and "H" is the default. */
static int apply_modifiers(const char *word, const char *letters, struct metric *metric)
{
	static const char *const suffixes[] = { "", ":u", ":k", ":uk" };
	size_t length = strlen(metric->name);

	/* A program may be called `time`, and a function of it `up`. */
	if (metric->source != METRIC_PERF && letters[strspn(letters, "ukUK")])
		return -ENOENT;
	if (metric->source != METRIC_PERF)
		return log_err(-EUSAGE,
			       "%s takes no :u or :k, which are for perf events; write '%s'", word,
			       metric->name);
	if (letters[strspn(letters, MODIFIERS)])
		return log_err(
			-EUSAGE,
			"%s: only the modifiers :u and :k apply here; write '%s', or add those",
			word, metric->name);
	metric->mode = (strpbrk(letters, "uU") ? MODE_USER : 0) |
		       (strpbrk(letters, "kK") ? MODE_KERNEL : 0);
	snprintf(metric->name + length, sizeof(metric->name) - length, "%s",
		 suffixes[metric->mode]);
	return 0;
}

int metric_parse(const char *word, struct metric *metric)
{
	size_t length = strlen(word);
	const char *letters;
	int err;

	*metric = (struct metric){ .unit = "count", .order = ORDER_PMU_EVENT };
	if (!length || length + sizeof(":uk") > sizeof(metric->name))
		return -ENOENT;
	for (size_t i = 0; i < length; i++)
		metric->name[i] = (char)tolower((unsigned char)word[i]);
	letters = cut_modifiers(word, metric);
	if (letters && (!*letters || letters[strspn(letters, MODIFIERS OTHER_MODIFIERS)]))
		return -ENOENT;
	err = parse_named(metric) ? pmu_parse(PMU_ROOT, metric) : 0;
	return err || !letters ? err : apply_modifiers(word, letters, metric);
}

/* A comma between a pair of slashes belongs to the event. */
static char *next_in_list(char **rest)
{
	char *first = *rest;
	bool in_terms = false;

	for (char *at = first; *at; at++) {
		in_terms ^= *at == '/';
		if (*at == ',' && !in_terms) {
			*at = '\0';
			*rest = at + 1;
			return first;
		}
	}
	return take_ptr(*rest);
}

int metric_parse_list(const char *word, struct metric_set *list)
{
	const char *brace = *word == '{' ? strchr(word, '}') : NULL;
	AUTO_FREE char *copy =
		brace ? xasprintf("%.*s", (int)(brace - word - 1), word + 1) : xstrdup(word);

	for (char *rest = copy; rest;) {
		/* What follows a group's brace holds for each member. */
		AUTO_FREE char *name =
			xasprintf("%s%s", next_in_list(&rest), brace ? brace + 1 : "");
		struct metric metric;
		int err = metric_parse(name, &metric);

		if (err == -ENOENT && list->count)
			return log_err(-EUSAGE,
				       "unknown metric '%s' in '%s'; see 'bpfprof metric list'",
				       name, word);
		if (err)
			return err;
		if (metric_set_add(list, &metric))
			return log_err(-EUSAGE, "'%s' has more than %d metrics; leave out '%s'",
				       word, METRIC_MAX, metric.name);
	}
	return 0;
}

/* False unless the name, less its mode, is that of a perf event in metric_defs. */
static bool find_event(const char *name, struct metric *metric)
{
	*metric = (struct metric){};
	snprintf(metric->name, sizeof(metric->name), "%.*s", (int)strcspn(name, ":"), name);
	return !parse_named(metric) && metric->source == METRIC_PERF;
}

bool metric_is_exact(const char *name)
{
	struct metric metric;

	return !find_event(name, &metric) && metric.source == METRIC_EXACT;
}

bool metric_always_counts(const char *name)
{
	struct metric metric;

	return find_event(name, &metric) && metric.type == PERF_TYPE_HARDWARE &&
	       (metric.config[0] == PERF_COUNT_HW_CPU_CYCLES ||
		metric.config[0] == PERF_COUNT_HW_REF_CPU_CYCLES ||
		metric.config[0] == PERF_COUNT_HW_INSTRUCTIONS ||
		metric.config[0] == PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
}

bool metric_is_steady(const char *name, const char *cpu)
{
	struct metric metric;

	if (!find_event(name, &metric))
		return metric.source == METRIC_EXACT;
	if (metric.type == PERF_TYPE_HARDWARE)
		return metric.config[0] == PERF_COUNT_HW_INSTRUCTIONS ||
		       metric.config[0] == PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
	/* Intel counts the loads that retire. AMD and arm64 count speculative accesses too. */
	return metric.type == PERF_TYPE_HW_CACHE &&
	       metric.config[0] == CACHE_EVENT(L1D, READ, ACCESS) && strstr(cpu, "Intel");
}

int metric_set_find(const struct metric_set *set, const char *name)
{
	for (size_t i = 0; i < set->count; i++) {
		if (!strcmp(set->items[i].name, name))
			return (int)i;
	}
	return -1;
}

int metric_set_add(struct metric_set *set, const struct metric *metric)
{
	if (metric_set_find(set, metric->name) >= 0)
		return 0;
	if (set->count >= METRIC_MAX)
		return -E2BIG;
	set->items[set->count++] = *metric;
	return 0;
}

int metric_set_ensure(struct metric_set *set, const char *name)
{
	int index = metric_set_find(set, name);

	if (index >= 0)
		return index;
	if (set->count == METRIC_SLOTS || metric_parse(name, &set->items[set->count]))
		abort();
	return (int)set->count++;
}

void metric_set_default(struct metric_set *set)
{
	if (set->count)
		return;
	metric_set_ensure(set, "cycles");
	metric_set_ensure(set, "instructions");
	metric_set_ensure(set, "time");
	set->defaulted = true;
}

bool metric_set_has(const struct metric_set *set, bool (*is_of_kind)(const struct metric *metric))
{
	for (size_t i = 0; i < set->count; i++) {
		if (is_of_kind(&set->items[i]))
			return true;
	}
	return false;
}

bool metric_set_counts_only(const struct metric_set *set)
{
	return set->count == 1 && set->items[0].source == METRIC_RUNS;
}
