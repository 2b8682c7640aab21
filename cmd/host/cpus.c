// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/cpus.h"

#include <ctype.h>
#include <errno.h>

#include "base/file.h"

#define CPU_NUMBER_MAX 65535

int cpus_parse(const char *text, struct cpus *cpus)
{
	char *next;

	cpus->count = 0;
	for (;; text = next + 1) {
		long first;
		long last;

		if (!isdigit((unsigned char)*text))
			return -EINVAL;
		first = strtol(text, &next, 10);
		last = *next == '-' && isdigit((unsigned char)next[1]) ? strtol(next + 1, &next, 10)
								       : first;
		if (last < first || last > CPU_NUMBER_MAX ||
		    (cpus->count && first <= cpus->items[cpus->count - 1]))
			return -EINVAL;
		while (first <= last)
			*vec_push(cpus) = (int)first++;
		if (*next != ',')
			return *next ? -EINVAL : 0;
	}
}

static int read_list(const char *name, struct cpus *cpus)
{
	char line[8192];
	int err = file_read_line(line, sizeof(line), "/sys/devices/system/cpu/%s", name);

	err = err ?: cpus_parse(line, cpus);
	if (err)
		return log_err(
			err,
			"cannot read /sys/devices/system/cpu/%s: %s; is sysfs mounted on /sys?",
			name, strerror(-err));
	return 0;
}

int cpus_possible(struct cpus *cpus)
{
	return read_list("possible", cpus);
}

int cpus_online(struct cpus *cpus)
{
	return read_list("online", cpus);
}

static bool lists_any(const char *name)
{
	char line[8192];

	return !file_read_line(line, sizeof(line), "/sys/devices/system/cpu/%s", name) &&
	       isdigit((unsigned char)*line);
}

bool cpus_are_isolated(void)
{
	return lists_any("isolated") || lists_any("nohz_full");
}

void cpus_clear(struct cpus *cpus)
{
	vec_free(cpus);
}

struct affinity affinity_get(void)
{
	struct affinity affinity = {};

	sched_getaffinity(0, sizeof(affinity), affinity.sets);
	return affinity;
}

void affinity_set(const struct affinity *affinity)
{
	sched_setaffinity(0, sizeof(*affinity), affinity->sets);
}

bool affinity_has(const struct affinity *affinity, int cpu)
{
	return CPU_ISSET_S(cpu, sizeof(*affinity), affinity->sets);
}

bool affinity_pin(int cpu)
{
	struct affinity one = {};

	CPU_SET_S(cpu, sizeof(one), one.sets);
	return !sched_setaffinity(0, sizeof(one), one.sets);
}
