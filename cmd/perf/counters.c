// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "host/caps.h"
#include "host/cpus.h"
#include "perf/pmu.h"

struct perf_event_attr counter_attr(const struct metric *metric, enum metric_mode mode)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = metric->type,
		.config = metric->config[0],
		.config1 = metric->config[1],
		.config2 = metric->config[2],
	};
	unsigned int modes = metric->mode;

	if (!modes)
		modes = metric->on_core_pmu ? mode : MODE_USER | MODE_KERNEL;
	attr.exclude_user = !(modes & MODE_USER);
	attr.exclude_kernel = !(modes & MODE_KERNEL);
	attr.exclude_hv = attr.exclude_kernel;
	/*
	 * Apple's PMU opens no other event, and one that counts in guests keeps KVM from handing
	 * the PMU to a virtual machine. PMUs such as `msr` refuse the flag.
	 */
	attr.exclude_guest = metric->on_core_pmu;
	return attr;
}

static int open_event(struct perf_event_attr attr, pid_t pid, int cpu, int group_fd)
{
	long fd = syscall(SYS_perf_event_open, &attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

int counter_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
	bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	struct perf_event_attr own = *attr;
	int fd = open_event(own, pid, cpu, group_fd);

	if (fd != -ENOENT || !generic || cpu < 0 || attr->config >> PMU_TYPE_SHIFT)
		return fd;
	/* On hybrid cores a generic event goes to the first PMU, unless it names another. */
	own.config |= (__u64)pmu_of_cpu(PMU_ROOT, cpu) << PMU_TYPE_SHIFT;
	return own.config == attr->config ? fd : open_event(own, pid, cpu, group_fd);
}

static bool has_core_pmu(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_guest = 1,
	};
	AUTO_CLOSE int fd = counter_open(&attr, 0, -1, -1);

	return fd >= 0;
}

char *counter_explain(const struct metric *metric, int err)
{
	if (metric->dead)
		return xstrdup(metric->unusable);
	if (metric->unusable)
		return xasprintf("%s; see 'bpfprof metric list'", metric->unusable);
	switch (-err) {
	case EACCES:
	case EPERM:
		if (!caps_have(NEED_PERFMON))
			return xstrdup("counters need CAP_PERFMON; run as root");
		if (!caps_have(NEED_SYS_ADMIN))
			return xstrdup(
				"counters need CAP_SYS_ADMIN here; run as root, or set kernel.perf_event_paranoid to 2");
		return xstrdup(
			"a security policy refuses perf_event_open; allow it in seccomp or the LSM");
	case ENOENT:
	case ENODEV:
	case ENXIO:
	case EOPNOTSUPP:
	case EINVAL:
		if (metric->on_core_pmu && !has_core_pmu())
			return xstrdup(
				"this machine has no PMU; use bare metal, or turn on the hypervisor's virtual PMU");
		return xstrdup(
			metric->mode
				? "this machine cannot count it in that mode; leave out :u and :k, or see 'bpfprof metric list'"
				: "this machine has no such event; see 'bpfprof metric list'");
	case EMFILE:
	case ENFILE:
		return xstrdup("too many open files; raise the limit (ulimit -n)");
	default:
		return xasprintf("perf_event_open failed: %s", strerror(-err));
	}
}

char *counter_try(const struct metric *metric, enum metric_mode mode)
{
	struct perf_event_attr attr = counter_attr(metric, mode);
	AUTO(cpus_clear) struct cpus online = {};
	AUTO_CLOSE int fd = -1;

	if (metric->source != METRIC_PERF)
		return NULL;
	attr.disabled = 1;
	fd = metric->unusable ? -ENOENT : counter_open(&attr, -1, sched_getcpu(), -1);
	/* Another kind of core may have it. */
	if (fd == -ENOENT && !metric->unusable && metric->on_core_pmu && !cpus_online(&online)) {
		for (size_t i = 0; fd == -ENOENT && i < online.count; i++)
			fd = counter_open(&attr, -1, online.items[i], -1);
	}
	return fd < 0 ? counter_explain(metric, fd) : NULL;
}

static void counter_close(struct counter *counter, int cpu_limit)
{
	for (int cpu = 0; counter->fds && cpu < cpu_limit; cpu++)
		fd_close(&counter->fds[cpu]);
	free(take_ptr(counter->fds));
}

/* Opens the next counter on every CPU, in the group of counter `leader`. */
static int open_next(struct counters *counters, struct perf_event_attr attr, size_t leader,
		     const struct cpus *online)
{
	struct counter *counter = &counters->items[counters->count];
	bool leads = leader == counters->count;
	int err = -ENODEV;

	*counter = (struct counter){ .leader = leader };
	counter->fds = xcalloc(counters->cpu_limit, sizeof(int));
	memset(counter->fds, -1, counters->cpu_limit * sizeof(int));
	attr.disabled = leads;
	attr.pinned &= leads;
	vec_for(cpu, online) {
		int group_fd = leads ? -1 : counters->items[leader].fds[*cpu];
		int fd = counter_open(&attr, -1, *cpu, group_fd);
		/* The CPU has gone offline since the list was read, or has another PMU. */
		bool absent = fd == -ENODEV || fd == -ENOENT;

		counter->fds[*cpu] = MAX(fd, -1);
		counter->partial |= fd == -ENOENT;
		/* The probes check only a group's leader, so all must exist on the same CPUs. */
		if ((fd < 0 && !absent) || (!leads && absent != (group_fd < 0))) {
			err = fd < 0 ? fd : -EXDEV;
			break;
		}
		if (err)
			err = MIN(fd, 0);
	}
	if (err)
		counter_close(counter, counters->cpu_limit);
	return err;
}

static void group_ioctl(const struct counters *counters, size_t leader, unsigned long request)
{
	const struct counter *counter = &counters->items[leader];

	for (int cpu = 0; cpu < counters->cpu_limit; cpu++) {
		if (counter->fds[cpu] >= 0)
			ioctl(counter->fds[cpu], request, 0);
	}
}

static int add_counter(struct counters *counters, const struct metric_set *metrics, size_t index,
		       struct perf_event_attr attr, const struct cpus *online)
{
	const struct metric *metric = &metrics->items[index];
	size_t leader = counters->count ? counters->items[counters->count - 1].leader : 0;
	int err = -ENOENT;

	/* Hardware events come first, and the kernel refuses a group that could never fit. */
	if (!metric->unusable && metric->on_core_pmu && counters->count &&
	    counters->count - leader < counters->group_limit)
		err = open_next(counters, attr, leader, online);
	if (!metric->unusable && err)
		err = open_next(counters, attr, counters->count, online);
	if (!err) {
		counters->items[counters->count].metric = index;
		counters->items[counters->count++].may_multiplex = metric->on_core_pmu;
		return 0;
	}
	counters->missing[index] = counter_explain(metric, err);
	if (err == -EMFILE || err == -ENFILE || err == -ENOMEM)
		return log_err(err, "cannot count %s: %s", metric->name, counters->missing[index]);
	return 0;
}

static void start_groups(const struct counters *counters)
{
	for (size_t i = 0; i < counters->count; i++) {
		const struct counter *counter = &counters->items[i];

		if (counter->leader == i && !(i && counter->may_multiplex && counters->pinned))
			group_ioctl(counters, i, PERF_EVENT_IOC_ENABLE);
	}
}

/* Two CPUs are of one kind if they have the same PMU and the same counters. */
static void find_kinds(struct counters *counters, const struct cpus *online)
{
	__u64 traits[CORE_KINDS] = {};

	for (size_t n = 0; counters->cpu_limit <= HYBRID_CPUS && n < online->count; n++) {
		int cpu = online->items[n];
		__u64 trait = (__u64)pmu_of_cpu(PMU_ROOT, cpu) << METRIC_MAX;
		size_t kind = 0;

		for (size_t i = 0; i < counters->count; i++)
			trait |= (counters->items[i].partial && counters->items[i].fds[cpu] < 0)
				 << i;
		while (kind < counters->kinds && traits[kind] != trait)
			kind++;
		if (kind == counters->kinds && kind < CORE_KINDS)
			traits[counters->kinds++] = trait;
		counters->kind_of[cpu] = MIN(kind, CORE_KINDS - 1);
	}
	counters->kinds = MAX(counters->kinds, 1);
}

bool counters_move_to(const struct counters *counters, size_t kind)
{
	for (int cpu = 0; counters->kinds > 1 && cpu < counters->cpu_limit; cpu++) {
		if (counters->kind_of[cpu] == kind && affinity_pin(cpu))
			return true;
	}
	return counters->kinds == 1;
}

bool counters_exist_on(const struct counters *counters, size_t metric, size_t kind)
{
	for (const struct counter *at = counters->items; at < counters->items + counters->count;
	     at++) {
		if (at->metric != metric || !at->partial)
			continue;
		for (int cpu = 0; cpu < counters->cpu_limit; cpu++) {
			if (counters_kind_of(counters, cpu) == kind && at->fds[cpu] >= 0)
				return true;
		}
		return false;
	}
	return true;
}

static int open_groups(const struct metric_set *metrics, enum metric_mode mode, bool pinned,
		       size_t group_limit, struct counters **out)
{
	AUTO(counters_freep) struct counters *counters = xcalloc(1, sizeof(*counters));
	AUTO(cpus_clear) struct cpus possible = {};
	AUTO(cpus_clear) struct cpus online = {};
	int err = cpus_possible(&possible) ?: cpus_online(&online);

	if (err)
		return err;
	counters->cpu_limit = possible.items[possible.count - 1] + 1;
	counters->pinned = pinned;
	counters->group_limit = group_limit;
	for (int hardware = 1; hardware >= 0; hardware--) {
		for (size_t i = 0; i < metrics->count; i++) {
			const struct metric *metric = &metrics->items[i];
			struct perf_event_attr attr = counter_attr(metric, mode);

			if (metric->source != METRIC_PERF || metric->on_core_pmu != hardware)
				continue;
			/* Unpinned, the event of a CPU that was offline would read as frozen. */
			attr.pinned = pinned || !hardware;
			err = add_counter(counters, metrics, i, attr, &online);
			if (err)
				return err;
		}
	}
	find_kinds(counters, &online);
	start_groups(counters);
	*out = take_ptr(counters);
	return 0;
}

/* A pinned event that found no place reads as the end of a file. */
static bool is_starved(int fd)
{
	__u64 count;

	return fd >= 0 && !read(fd, &count, sizeof(count));
}

/* Gives each group its turn. Returns the size of one that is starved and can be split, or 0. */
static size_t starved_group_size(struct counters *counters)
{
	for (size_t left = counters_hardware_groups(counters); left; left--) {
		const struct counter *leader = &counters->items[counters->turn];
		size_t size = 0;

		for (size_t i = 0; i < counters->count; i++)
			size += counters->items[i].leader == counters->turn;
		for (int cpu = 0; size > 1 && cpu < counters->cpu_limit; cpu++) {
			if (is_starved(leader->fds[cpu]))
				return size;
		}
		counters_take_turns(counters);
	}
	return 0;
}

int counters_open(const struct metric_set *metrics, enum metric_mode mode, bool pinned,
		  struct counters **out)
{
	/* The kernel's check of a group ignores counters that others have pinned, as the watchdog
	 * has. */
	for (size_t limit = METRIC_MAX;;) {
		AUTO(counters_freep) struct counters *trial = NULL;
		int err = open_groups(metrics, mode, true, limit, &trial);
		size_t starved = err ? 0 : starved_group_size(trial);

		if (starved) {
			limit = starved - 1;
			continue;
		}
		if (!err && !pinned && counters_hardware_groups(trial)) {
			counters_free(take_ptr(trial));
			err = open_groups(metrics, mode, false, limit, &trial);
		}
		*out = take_ptr(trial);
		return err;
	}
}

size_t counters_hardware_groups(const struct counters *counters)
{
	size_t groups = 0;

	for (size_t i = 0; i < counters->count; i++)
		groups += counters->items[i].may_multiplex && counters->items[i].leader == i;
	return groups;
}

void counters_take_turns(struct counters *counters)
{
	size_t next = counters->turn;

	if (!counters->pinned || !counters_hardware_groups(counters))
		return;
	do
		next = (next + 1) % counters->count;
	while (!counters->items[next].may_multiplex || counters->items[next].leader != next);
	if (next != counters->turn)
		group_ioctl(counters, counters->turn, PERF_EVENT_IOC_DISABLE);
	group_ioctl(counters, next, PERF_EVENT_IOC_ENABLE);
	counters->turn = next;
}

int counters_install(const struct counters *counters, int map_fd)
{
	for (size_t i = 0; i < counters->count; i++) {
		for (int cpu = 0; cpu < counters->cpu_limit; cpu++) {
			__u32 key = i * counters->cpu_limit + cpu;
			int fd = counters->items[i].fds[cpu];

			if (fd >= 0 && bpf_map_update_elem(map_fd, &key, &fd, BPF_ANY))
				return log_err(-errno,
					       "cannot hand CPU %d's counter to the probes: %m",
					       cpu);
		}
	}
	return 0;
}

void counters_free(struct counters *counters)
{
	/* A map's reference keeps an event on the PMU for a while, in the way of the next run. */
	for (size_t i = 0; i < counters->count; i++) {
		if (counters->items[i].leader == i)
			group_ioctl(counters, i, PERF_EVENT_IOC_DISABLE);
	}
	/* Members go first: without their leader they would count on as groups of their own. */
	for (size_t i = counters->count; i--;)
		counter_close(&counters->items[i], counters->cpu_limit);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		free(counters->missing[i]);
	free(counters);
}
