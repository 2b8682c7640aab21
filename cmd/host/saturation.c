// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/saturation.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"

/* /proc/stat counts in ticks of 10 ms. */
#define MIN_NS (30 * NS_PER_MS)
#define MIN_TICKS 3
#define MAX_IDLE_SHARE 0.1
#define FIELDS 8
#define IDLE_FIELD 3
#define IOWAIT_FIELD 4

static void take_line(struct saturation *saturation, char *next)
{
	size_t cpu = strtoul(next, &next, 10);
	struct cpu_ticks now = {};
	struct cpu_ticks *before;

	for (int field = 0; field < FIELDS; field++) {
		__u64 ticks = strtoull(next, &next, 10);

		now.all += ticks;
		now.idle += field == IDLE_FIELD || field == IOWAIT_FIELD ? ticks : 0;
	}
	while (saturation->cpus.count <= cpu)
		vec_push(&saturation->cpus);
	before = &saturation->cpus.items[cpu];
	if (before->all && now.all < before->all + MIN_TICKS)
		return;
	now.saturated = before->all && (double)now.idle - (double)before->idle <=
					       MAX_IDLE_SHARE * (double)(now.all - before->all);
	*before = now;
}

static void read_ticks(struct saturation *saturation)
{
	AUTO(fclosep) FILE *file = fopen("/proc/stat", "re");
	AUTO_FREE char *line = NULL;
	size_t size = 0;

	saturation->read_ns = clock_now_ns();
	while (file && getline(&line, &size, file) > 0 && !strncmp(line, "cpu", strlen("cpu"))) {
		if (isdigit((unsigned char)line[strlen("cpu")]))
			take_line(saturation, line + strlen("cpu"));
	}
}

bool cpu_is_saturated(struct saturation *saturation, size_t cpu)
{
	if (clock_now_ns() - saturation->read_ns >= MIN_NS)
		read_ticks(saturation);
	return cpu < saturation->cpus.count && saturation->cpus.items[cpu].saturated;
}

void saturation_clear(struct saturation *saturation)
{
	vec_free(&saturation->cpus);
}
