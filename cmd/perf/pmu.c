// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/pmu.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <math.h>

#include "base/file.h"
#include "host/cpus.h"

struct pmu {
	char *directory;
	const char *name;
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

static int set_term(const struct pmu *pmu, char *term)
{
	char fields[256];
	char scale[64];
	char *rest = fields;
	int err = 0;

	if (file_read_line(fields, sizeof(fields), "%s/events/%s", pmu->directory, term))
		return set_field(pmu, term);
	if (!file_read_line(scale, sizeof(scale), "%s/events/%s.scale", pmu->directory, term))
		pmu->metric->scale = fmax(strtod(scale, NULL), 0);
	while (rest && !err)
		err = set_field(pmu, strsep(&rest, ","));
	return err;
}

int pmu_parse(const char *root, struct metric *metric)
{
	AUTO_FREE char *copy = xstrdup(metric->name);
	AUTO_FREE char *directory = NULL;
	char *rest = copy;
	struct pmu pmu = { .name = strsep(&rest, "/"), .metric = metric };
	char *terms = strsep(&rest, "/");
	char type[32];

	if (!rest || *rest || !*terms || !*pmu.name || *pmu.name == '.')
		return -ENOENT;
	pmu.directory = directory = xasprintf("%s/%s", root, pmu.name);
	if (file_read_line(type, sizeof(type), "%s/type", directory)) {
		metric->unusable = "this machine has no PMU of that name";
		return 0;
	}
	metric->type = strtoul(type, NULL, 10);
	metric->on_core_pmu = !strcmp(pmu.name, "cpu") || has_file(&pmu, "cpus");
	if (!metric->on_core_pmu && has_file(&pmu, "cpumask"))
		metric->unusable = "its PMU counts for many CPUs at once, not for one run";
	while (terms) {
		int err = set_term(&pmu, strsep(&terms, ","));

		if (err == -ENOENT)
			metric->unusable = "its PMU has no such event or field";
		else if (err)
			return err;
	}
	return 0;
}

__u32 pmu_of_cpu(const char *root, int cpu)
{
	AUTO_FREE char *pattern = xasprintf("%s/*/cpus", root);
	AUTO(cpus_clear) struct cpus cpus = {};
	AUTO(globfree) glob_t found = {};
	char line[4096];

	if (glob(pattern, 0, NULL, &found))
		return 0;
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
