// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/pmu.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <linux/perf_event.h>
#include <math.h>

#include "base/file.h"
#include "host/cpus.h"
#include "perf/vendor_events.h"

struct pmu {
	const char *root;
	char *directory;
	struct metric *metric;
};

static bool has_file(const struct pmu *pmu, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", pmu->directory, name);

	return !access(path, F_OK);
}

/* Spreads `value` over the bits that a format such as "config:0-7,32-35" names. */
static int place(const char *format, __u64 value, __u64 config[3])
{
	static const char *const words[] = { "config:", "config1:", "config2:" };
	size_t word = 0;
	char *next;

	while (strncmp(format, words[word], strlen(words[word])) != 0) {
		if (++word == ARRAY_SIZE(words))
			return -EOPNOTSUPP;
	}
	for (format += strlen(words[word]);; format = next + 1) {
		unsigned long bit = strtoul(format, &next, 10);
		unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : bit;

		if (last > 63)
			return -EOPNOTSUPP;
		for (; bit <= last; bit++, value >>= 1)
			config[word] = (config[word] & ~(1ULL << bit)) | (value & 1) << bit;
		if (*next != ',')
			return value ? -ERANGE : 0;
	}
}

/* -ENOENT, in silence, if the PMU has no such field. */
static int set_field(const struct pmu *pmu, char *term)
{
	const char *field = strsep(&term, "=");
	__u64 value = 1;
	char format[128];
	char *end;
	int err;

	if (term) {
		errno = 0;
		value = strtoull(term, &end, 0);
		if (errno || *end || *term < '0' || *term > '9')
			return log_err(-EUSAGE, "%s: %s needs a number, as in %s=0x1",
				       pmu->metric->name, field, field);
	}
	if (!strncmp(field, "config", strlen("config")))
		snprintf(format, sizeof(format), "%s:0-63", field);
	else if (file_read_line(format, sizeof(format), "%s/format/%s", pmu->directory, field))
		return -ENOENT;
	err = place(format, value, pmu->metric->config);
	if (err == -ERANGE)
		return log_err(-EUSAGE, "%s: the value of %s does not fit its bits (%s)",
			       pmu->metric->name, field, format);
	return err ? -ENOENT : 0;
}

/* "r01c2" or "r0x1c2". */
static int set_raw(const char *name, struct metric *metric)
{
	const char *digits = name + (strncmp(name, "r0x", strlen("r0x")) ? 1 : strlen("r0x"));
	size_t count = *name == 'r' ? strspn(digits, "0123456789abcdef") : 0;

	/* "read" and "red" are likelier a slip of the hand than an event code. */
	if (!count || count > 16 || digits[count] || !strpbrk(name, "0123456789"))
		return -ENOENT;
	metric->config[0] = strtoull(digits, NULL, 16);
	return 0;
}

/* The PMUs of hybrid cores and of arm64 list their CPUs. */
static void find_core_pmus(const char *root, glob_t *found)
{
	AUTO_FREE char *pattern = xasprintf("%s/*/cpus", root);

	glob(pattern, 0, NULL, found);
}

/* "cpu_core/cycles/". Older kernels take a PMU's type in the config only on hybrid cores. */
static int set_generic(const struct pmu *pmu, const char *name)
{
	const struct metric_def *def = metric_def_find(name);
	AUTO(globfree) glob_t cores = {};
	struct metric *metric = pmu->metric;

	if (!def || def->source != METRIC_PERF || def->type == PERF_TYPE_SOFTWARE)
		return -ENOENT;
	find_core_pmus(pmu->root, &cores);
	metric->config[0] =
		def->config | (cores.gl_pathc > 1 ? (__u64)metric->type << PMU_TYPE_SHIFT : 0);
	metric->type = def->type;
	return 0;
}

/* An event that the PMU lists. -ENOENT, in silence, if it has none of that name. */
static int set_event(const struct pmu *pmu, const char *name)
{
	char fields[256];
	char scale[64];
	char *rest = fields;
	int err = 0;

	if (strchr(name, '.') ||
	    file_read_line(fields, sizeof(fields), "%s/events/%s", pmu->directory, name))
		return -ENOENT;
	if (!file_read_line(scale, sizeof(scale), "%s/events/%s.scale", pmu->directory, name))
		pmu->metric->scale = fmax(strtod(scale, NULL), 0);
	while (rest && !err)
		err = set_field(pmu, strsep(&rest, ","));
	return err;
}

static int set_term(const struct pmu *pmu, char *term, bool is_first)
{
	bool has_value = strchr(term, '=');
	int err;

	/* It is perf's label for the event, and stays in the metric's name. */
	if (!strncmp(term, "name=", strlen("name=")))
		return 0;
	err = set_event(pmu, term);
	if (err == -ENOENT)
		err = set_field(pmu, term);
	/* The rest fill in the whole config, so they would undo an earlier term. */
	if (err != -ENOENT || has_value || !is_first || !pmu->metric->on_core_pmu)
		return err;
	if (!set_generic(pmu, term) || !set_raw(term, pmu->metric))
		return 0;
	return vendor_event_encode(term, pmu->metric->type, pmu->metric);
}

static int read_type(const struct pmu *pmu)
{
	char type[32];
	int err = file_read_line(type, sizeof(type), "%s/type", pmu->directory);

	if (!err)
		pmu->metric->type = strtoul(type, NULL, 10);
	return err;
}

/* A name without a PMU is one of the cores': a code, an event in sysfs, or the vendor's name. */
static int parse_bare(const char *root, struct metric *metric)
{
	AUTO_FREE char *only_core = xasprintf("%s/cpu/type", root);
	AUTO(globfree) glob_t cores = {};
	int err = set_raw(metric->name, metric);

	metric->on_core_pmu = true;
	metric->type = PERF_TYPE_RAW;
	find_core_pmus(root, &cores);
	if (!cores.gl_pathc)
		glob(only_core, 0, NULL, &cores);
	for (size_t i = 0; err == -ENOENT && i < cores.gl_pathc; i++) {
		struct pmu pmu = { root, dirname(cores.gl_pathv[i]), metric };

		err = set_event(&pmu, metric->name) ?: read_type(&pmu);
	}
	return err == -ENOENT ? vendor_event_encode(metric->name, 0, metric) : err;
}

int pmu_parse(const char *root, struct metric *metric)
{
	AUTO_FREE char *copy = xstrdup(metric->name);
	char *rest = copy;
	const char *name = strsep(&rest, "/");
	char *terms = strsep(&rest, "/");
	AUTO_FREE char *directory = xasprintf("%s/%s", root, name);
	const struct pmu pmu = { root, directory, metric };

	if (!terms)
		return parse_bare(root, metric);
	if (!rest || *rest || !*terms || !*name || *name == '.')
		return -ENOENT;
	if (read_type(&pmu)) {
		if (metric_def_find(name))
			return log_err(-EUSAGE, "%s: only a PMU takes terms here; write '%s'",
				       metric->name, name);
		metric->unusable = "this machine has no PMU of that name";
		return 0;
	}
	metric->on_core_pmu = !strcmp(name, "cpu") || has_file(&pmu, "cpus");
	if (!metric->on_core_pmu && has_file(&pmu, "cpumask"))
		metric->unusable = "its PMU counts for many CPUs at once, not for one run";
	for (bool is_first = true; terms; is_first = false) {
		int err = set_term(&pmu, strsep(&terms, ","), is_first);

		if (err == -ENOENT)
			metric->unusable = "its PMU has no such event or field";
		else if (err)
			return err;
	}
	return 0;
}

__u32 pmu_of_cpu(const char *root, int cpu)
{
	AUTO(cpus_clear) struct cpus cpus = {};
	AUTO(globfree) glob_t found = {};
	char line[4096];

	find_core_pmus(root, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];

		if (file_read_line(line, sizeof(line), "%s", path) || cpus_parse(line, &cpus))
			continue;
		vec_for(member, &cpus) {
			if (*member == cpu &&
			    !file_read_line(line, sizeof(line), "%s/type", dirname(path)))
				return strtoul(line, NULL, 10);
		}
	}
	return 0;
}

void pmu_list(const char *root, struct pmu_events *events)
{
	AUTO_FREE char *pattern = xasprintf("%s/*/events/*", root);
	AUTO(globfree) glob_t found = {};

	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *pmu = found.gl_pathv[i] + strlen(root) + 1;
		const char *event = strrchr(pmu, '/') + 1;

		/* NAME.scale and NAME.unit describe NAME. */
		if (!strchr(event, '.'))
			*vec_push(events) =
				xasprintf("%.*s/%s/", (int)strcspn(pmu, "/"), pmu, event);
	}
}

void pmu_events_clear(struct pmu_events *events)
{
	vec_for(event, events)
		free(*event);
	vec_free(events);
}
