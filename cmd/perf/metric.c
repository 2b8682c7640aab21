// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/metric.h"

#include <ctype.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include "base/mem.h"
#include "perf/pmu.h"

#define HARDWARE(event) METRIC_PERF, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) METRIC_PERF, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
#define EXACT(which) METRIC_EXACT, 0, EXACT_##which
#define CACHE_EVENT(cache, op, result)                                    \
	(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 | \
	 PERF_COUNT_HW_CACHE_RESULT_##result << 16)
#define CACHE(cache, op, result) METRIC_PERF, PERF_TYPE_HW_CACHE, CACHE_EVENT(cache, op, result)
#define CACHE_PAIR(name, one, many, cache, op, words)                      \
	{ name "_" many, NULL, CACHE(cache, op, ACCESS), words " " many }, \
	{                                                                  \
		name "_" one "_misses", NULL, CACHE(cache, op, MISS),      \
			words " " many " that missed"                      \
	}
#define LOADS(name, cache, words) CACHE_PAIR(name, "load", "loads", cache, READ, words)
#define STORES(name, cache, words) CACHE_PAIR(name, "store", "stores", cache, WRITE, words)
#define PREFETCHES(name, cache, words) \
	CACHE_PAIR(name, "prefetch", "prefetches", cache, PREFETCH, words)

const struct metric_def metric_defs[] = {
	{ "cycles", "cpu_cycles", HARDWARE(CPU_CYCLES), "CPU cycles" },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired" },
	{ "l1d_loads", NULL, CACHE(L1D, READ, ACCESS), "L1 data cache loads" },
	{ "llc_misses", NULL, CACHE(LL, READ, MISS), "last-level cache loads that missed" },
	{ "itlb_misses", NULL, CACHE(ITLB, READ, MISS), "instruction TLB loads that missed" },
	{ "dtlb_misses", NULL, CACHE(DTLB, READ, MISS), "data TLB loads that missed" },

	{ "branches", "branch_instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired" },
	{ "branch_misses", NULL, HARDWARE(BRANCH_MISSES), "mispredicted branches" },
	{ "cache_references", NULL, HARDWARE(CACHE_REFERENCES), "cache accesses" },
	{ "cache_misses", NULL, HARDWARE(CACHE_MISSES), "cache accesses that missed" },
	{ "bus_cycles", NULL, HARDWARE(BUS_CYCLES), "bus cycles" },
	{ "ref_cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency" },
	{ "stalled_cycles_frontend", "idle_cycles_frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
	  "cycles stalled on fetch or decode" },
	{ "stalled_cycles_backend", "idle_cycles_backend", HARDWARE(STALLED_CYCLES_BACKEND),
	  "cycles stalled on execution" },
	LOADS("l1_dcache", L1D, "L1 data cache"),
	STORES("l1_dcache", L1D, "L1 data cache"),
	PREFETCHES("l1_dcache", L1D, "L1 data cache"),
	LOADS("l1_icache", L1I, "L1 instruction cache"),
	PREFETCHES("l1_icache", L1I, "L1 instruction cache"),
	LOADS("llc", LL, "last-level cache"),
	STORES("llc", LL, "last-level cache"),
	PREFETCHES("llc", LL, "last-level cache"),
	LOADS("dtlb", DTLB, "data TLB"),
	STORES("dtlb", DTLB, "data TLB"),
	PREFETCHES("dtlb", DTLB, "data TLB"),
	LOADS("itlb", ITLB, "instruction TLB"),
	LOADS("branch", BPU, "branch predictor"),
	LOADS("node", NODE, "local memory"),
	STORES("node", NODE, "local memory"),
	PREFETCHES("node", NODE, "local memory"),
	{ "page_faults", "faults", SOFTWARE(PAGE_FAULTS), "page faults" },
	{ "minor_faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "page faults without I/O" },
	{ "major_faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "page faults with I/O" },
	{ "context_switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "context switches" },
	{ "cpu_migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moves to another CPU" },
	{ "alignment_faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses fixed up" },
	{ "emulation_faults", NULL, SOFTWARE(EMULATION_FAULTS), "instructions emulated" },
	{ "cgroup_switches", NULL, SOFTWARE(CGROUP_SWITCHES), "switches to another cgroup" },
	{ "cpu_clock", NULL, SOFTWARE(CPU_CLOCK), "perf's CPU clock" },
	{ "task_clock", NULL, SOFTWARE(TASK_CLOCK), "perf's task clock" },

	{ "time", NULL, METRIC_TIME, 0, 0, "elapsed time" },
	{ "cpu_time", NULL, METRIC_CPU_TIME, 0, 0, "time on a CPU" },
	{ "runs", NULL, METRIC_RUNS, 0, 0, "the number of runs; alone, it probes entries only" },

	{ "bpf_instructions", NULL, EXACT(INSTRUCTIONS), "prog bench: BPF instructions executed" },
	{ "helper_calls", NULL, EXACT(HELPER_CALLS), "prog bench: calls of helpers and kfuncs" },
	{ "verified_instructions", NULL, EXACT(VERIFIED), "prog bench: the verifier's work" },
	{ "stack_bytes", NULL, EXACT(STACK), "prog bench: the stack of all functions" },
	{ "code_bytes", NULL, EXACT(CODE), "prog bench: the size of the verified code" },
	{},
};

/* Events without a name of their own sort between the named events and `time`. */
#define ORDER_PMU_EVENT 1000U

static bool counts_ns(const struct metric_def *def)
{
	if (def->source != METRIC_PERF)
		return def->source == METRIC_TIME || def->source == METRIC_CPU_TIME;
	return def->type == PERF_TYPE_SOFTWARE &&
	       (def->config == PERF_COUNT_SW_CPU_CLOCK || def->config == PERF_COUNT_SW_TASK_CLOCK);
}

static int parse_named(struct metric *metric)
{
	char name[METRIC_NAME_SIZE] = "";

	for (size_t i = 0; metric->name[i]; i++)
		name[i] = (char)(metric->name[i] == '-' ? '_' : metric->name[i]);
	for (const struct metric_def *def = metric_defs; def->name; def++) {
		if (strcmp(name, def->name) != 0 && (!def->alias || strcmp(name, def->alias) != 0))
			continue;
		snprintf(metric->name, sizeof(metric->name), "%s", def->name);
		metric->unit = counts_ns(def) ? "ns" : "count";
		metric->source = def->source;
		metric->order =
			(def - metric_defs) + (def->source == METRIC_PERF ? 0 : ORDER_PMU_EVENT);
		metric->on_core_pmu = def->source == METRIC_PERF && def->type != PERF_TYPE_SOFTWARE;
		metric->type = def->type;
		metric->config[0] = def->config;
		return 0;
	}
	return -ENOENT;
}

static int parse_raw(struct metric *metric)
{
	const char *digits = metric->name + 1;
	size_t count = strspn(digits, "0123456789abcdef");

	/* "read" and "red" are likelier a slip of the hand than an event code. */
	if (metric->name[0] != 'r' || count > 16 || digits[count] || !strpbrk(digits, "0123456789"))
		return -ENOENT;
	metric->on_core_pmu = true;
	metric->type = PERF_TYPE_RAW;
	metric->config[0] = strtoull(digits, NULL, 16);
	return 0;
}

static unsigned int mode_of(const char *letters)
{
	if (!strcmp(letters, "uk") || !strcmp(letters, "ku"))
		return MODE_USER | MODE_KERNEL;
	if (!strcmp(letters, "u"))
		return MODE_USER;
	return strcmp(letters, "k") ? 0 : MODE_KERNEL;
}

/* Cuts ":u" off the name, or the "u" of perf's "cpu/.../u". */
static int cut_mode(struct metric *metric)
{
	char *colon = strchr(metric->name, ':');
	char *slash = strrchr(metric->name, '/');

	if (colon) {
		metric->mode = mode_of(colon + 1);
		*colon = '\0';
		return metric->mode ? 0 : -ENOENT;
	}
	if (slash && slash != strchr(metric->name, '/') && mode_of(slash + 1)) {
		metric->mode = mode_of(slash + 1);
		slash[1] = '\0';
	}
	return 0;
}

int metric_parse(const char *word, struct metric *metric)
{
	static const char *const suffixes[] = { "", ":u", ":k", ":uk" };
	size_t length = strlen(word);
	int err;

	*metric = (struct metric){ .unit = "count", .order = ORDER_PMU_EVENT };
	if (!length || length + sizeof(":uk") > sizeof(metric->name))
		return -ENOENT;
	for (size_t i = 0; i < length; i++)
		metric->name[i] = (char)tolower((unsigned char)word[i]);
	err = cut_mode(metric);
	if (err)
		return err;
	if (strchr(metric->name, '/'))
		err = pmu_parse(PMU_ROOT, metric);
	else if (parse_named(metric))
		err = parse_raw(metric);
	if (err)
		return err;
	if (metric->mode && metric->source != METRIC_PERF)
		return log_err(-EUSAGE,
			       "%s takes no :u or :k, which are for perf events; write '%s'", word,
			       metric->name);
	length = strlen(metric->name);
	snprintf(metric->name + length, sizeof(metric->name) - length, "%s",
		 suffixes[metric->mode]);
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
	/* Intel counts the loads that retire. AMD's cores also count speculative accesses. */
	return metric.type == PERF_TYPE_HW_CACHE &&
	       metric.config[0] == CACHE_EVENT(L1D, READ, ACCESS) && !strstr(cpu, "AMD") &&
	       !strstr(cpu, "Hygon");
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
