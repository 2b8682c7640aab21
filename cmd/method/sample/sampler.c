// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/sampler.h"

#include <errno.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "host/caps.h"
#include "host/cgroups.h"
#include "host/cpus.h"
#include "host/ksyms.h"
#include "method/kernel_fields.h"
#include "method/sample/pauses.h"
#include "perf/counters.h"
#include "perf/liveness.h"

/*
 * Samples a second, for all metrics together. The first is prime, to keep out of step with timers.
 */
#define CPU_RATE 1999
/* For bpfprof's own thread, whose interrupts cost nobody else. It is prime too. */
#define THREAD_RATE 9973
#define MACHINE_RATE 100000
#define BUFFER_BYTES (1UL << 20)
#define NOMINAL_HZ (3 * NS_PER_S)
#define MAX_DEPTH 128
/* So many samples in JIT code, none with a caller, show that the kernel cannot walk out of it. */
#define WALK_EVIDENCE 20

#ifdef __aarch64__
#define LINK_REGISTER_MASK (1ULL << 30)
#define PMU_RAISES_NMI false
#else
#define LINK_REGISTER_MASK 0
#define PMU_RAISES_NMI true
#endif

struct event {
	struct sampler *sampler;
	size_t metric;
	struct rings *rings;
	bool has_link_register;
	bool is_nmi;
	__u64 period;
	struct ring_totals settled;
	struct pauses pauses;
};

struct code_range {
	__u64 start;
	__u64 end;
};

struct sampler {
	sample_visitor *visit;
	void *context;
	int epoll_fd;
	int ticker_fd; /* for ending pauses, or -1 */
	VEC(struct sampled_code) codes; /* ascending once started */
	struct event events[METRIC_SLOTS]; /* by metric */
	VEC(struct code_range) interrupts; /* the code that enters them; empty if unknown */
	bool in_pid_namespace;
	bool has_cgroups;
	bool of_thread;
	bool enabled;
	bool paused;
	bool stopped;
	__u64 in_code; /* samples whose innermost frame is a program's */
	__u64 with_caller; /* those of them that have another frame */
};

int sampler_new(sample_visitor *visit, void *context, struct sampler **out)
{
	AUTO(sampler_freep) struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	int err;

	sampler->visit = visit;
	sampler->context = context;
	sampler->ticker_fd = -1;
	sampler->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sampler->epoll_fd < 0)
		return log_err(-errno, "cannot wait for samples: %m");
	err = caps_require(NEED_SYS_ADMIN, "sampling BPF programs");
	if (!err)
		*out = take_ptr(sampler);
	return err;
}

void sampler_free(struct sampler *sampler)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		rings_freep(&sampler->events[i].rings);
	fd_close(&sampler->ticker_fd);
	fd_close(&sampler->epoll_fd);
	vec_free(&sampler->codes);
	vec_free(&sampler->interrupts);
	free(sampler);
}

const char *sampler_refusal(const struct prog *prog)
{
	if (!prog->jited)
		return "it has no JIT code to sample; set net.core.bpf_jit_enable to 1 and load it again";
	if (prog->funcs.items[0].address && prog->funcs.items[0].length)
		return NULL;
	if (!caps_have(NEED_SYSLOG))
		return "the kernel hides the addresses of its code without CAP_SYSLOG; grant that";
	return "the kernel hides the addresses of its code; set kernel.kptr_restrict to 1";
}

void sampler_add_code(struct sampler *sampler, const struct tracked *tracked,
		      const struct prog_func *code, void *owner)
{
	*vec_push(&sampler->codes) = (struct sampled_code){
		.address = code->address, .length = code->length, .tracked = tracked, .owner = owner
	};
}

void sampler_forget_code(struct sampler *sampler, const struct tracked *tracked, bool owned)
{
	size_t kept = 0;

	vec_for(code, &sampler->codes) {
		if (!code->tracked->gone && (code->tracked != tracked || !code->owner == owned))
			sampler->codes.items[kept++] = *code;
	}
	sampler->codes.count = kept;
}

static __u64 choose_rate(const struct sampler *sampler, size_t among)
{
	long cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	__u64 rate = sampler->of_thread ? THREAD_RATE : MIN(CPU_RATE, MACHINE_RATE / cpus);

	return MAX(MIN(rate, pauses_safe_rate()) / MAX(among, 1), 1);
}

static bool has_known_rate(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE && (attr->config == PERF_COUNT_HW_CPU_CYCLES ||
						    attr->config == PERF_COUNT_HW_INSTRUCTIONS);
}

/* Where the event's rate is known, a fixed period gives every sample the same weight. */
static struct perf_event_attr sampling_attr(const struct metric *metric, __u64 rate)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK };

	if (metric->source == METRIC_PERF)
		attr = counter_attr(metric, MODE_KERNEL);
	attr.exclude_user = attr.exclude_hv = attr.exclude_callchain_user = 1;
	attr.sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
	if (!strcmp(metric->unit, "ns")) {
		attr.sample_period = NS_PER_S / rate | 1;
	} else if (has_known_rate(&attr)) {
		attr.sample_period = NOMINAL_HZ / rate | 1;
	} else {
		attr.freq = 1;
		attr.sample_freq = rate;
	}
	return attr;
}

static int open_event(struct event *event, struct perf_event_attr attr)
{
	__auto_type open_rings = event->sampler->of_thread ? rings_open_on_thread : rings_open;
	struct perf_event_attr with_register = attr;

	/* Lockdown refuses registers. */
	with_register.sample_type |= PERF_SAMPLE_REGS_INTR;
	with_register.sample_regs_intr = LINK_REGISTER_MASK;
	event->has_link_register = with_register.sample_regs_intr &&
				   !open_rings(with_register, BUFFER_BYTES, &event->rings);
	event->period = attr.freq ? 1 : attr.sample_period;
	return event->has_link_register ? 0 : open_rings(attr, BUFFER_BYTES, &event->rings);
}

static char *explain(const struct metric *metric, int err)
{
	if (err == -ENOMEM)
		return xstrdup("no memory can be locked for the samples; raise ulimit -l");
	if (err == -EINVAL || err == -EOPNOTSUPP)
		return xstrdup("this machine can count it but not sample it; name time instead");
	return counter_explain(metric, err);
}

char *sampler_try_metric(struct metric *metric)
{
	struct perf_event_attr attr = sampling_attr(metric, 1);
	AUTO(cpus_clear) struct cpus online = {};
	AUTO_CLOSE int fd = -1;
	char *missing;

	if (metric->source == METRIC_RUNS)
		return xstrdup("a count of runs has no place in the code; name cycles or time");
	if (metric->mode == MODE_USER)
		return xstrdup("BPF programs run in kernel mode; leave out :u");
	missing = counter_try(metric, MODE_KERNEL);
	if (missing)
		return missing;
	attr.size = sizeof(attr);
	attr.disabled = 1;
	fd = counter_open(&attr, -1, sched_getcpu(), -1);
	if (metric->on_core_pmu && !cpus_online(&online)) {
		for (size_t i = 0; fd >= 0 && i < online.count; i++) {
			fd_close(&fd);
			fd = counter_open(&attr, -1, online.items[i], -1);
		}
	}
	/* Runs are counted on all CPUs, so samples from some would give too low a cost. */
	if (fd == -ENOENT)
		return xstrdup("only some kinds of core have this event; name time instead");
	if (fd < 0)
		return explain(metric, fd);
	return has_known_rate(&attr) && metric_interrupts_late(metric) ? xstrdup(COUNTER_LATE)
								       : NULL;
}

int sampler_wake_on(const struct sampler *sampler, int fd)
{
	struct epoll_event watch = { .events = EPOLLIN };

	if (epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, fd, &watch))
		return log_err(-errno, "cannot wait for samples: %m");
	return 0;
}

static int start_ticker(struct sampler *sampler)
{
	int fd;

	if (sampler->ticker_fd >= 0)
		return 0;
	fd = ticker_open(pauses_tick_ns());
	if (fd < 0)
		return log_err(fd, "cannot set a timer for sampling: %s", strerror(-fd));
	sampler->ticker_fd = fd;
	return sampler_wake_on(sampler, fd);
}

int sampler_add_metric(struct sampler *sampler, const struct metric_set *metrics, size_t index,
		       size_t among)
{
	const struct metric *metric = &metrics->items[index];
	struct event *event = &sampler->events[index];
	__u64 rate = choose_rate(sampler, among);
	struct perf_event_attr attr = sampling_attr(metric, rate);
	int err;

	*event = (struct event){ .sampler = sampler, .metric = index };
	event->is_nmi = PMU_RAISES_NMI && metric->on_core_pmu;
	attr.sample_type |= sampler->has_cgroups ? PERF_SAMPLE_CGROUP : 0;
	err = open_event(event, attr);
	if (err) {
		AUTO_FREE char *why = explain(metric, err);

		return log_err(err, "cannot sample %s: %s", metric->name, why);
	}
	if (attr.type == PERF_TYPE_SOFTWARE && !strcmp(metric->unit, "ns")) {
		event->pauses.clock_rate = rate;
		err = start_ticker(sampler);
	}
	return err ?: sampler_wake_on(sampler, event->rings->epoll_fd);
}

int sampler_add_own_time(struct sampler *sampler)
{
	struct metric_set metrics = {};

	sampler->of_thread = true;
	return sampler_add_metric(sampler, &metrics, metric_set_ensure(&metrics, "time"), 1);
}

const char *sampler_add_cgroups(struct sampler *sampler)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CGROUP,
					.disabled = 1 };
	AUTO_CLOSE int fd = counter_open(&attr, 0, -1, -1);

	if (fd < 0)
		return "this kernel's samples have no cgroup; it needs CONFIG_CGROUP_PERF";
	if (!cgroups_serve_perf())
		return "samples name the groups of the perf_event controller, which a cgroup v1 hierarchy has here; use fentry";
	sampler->has_cgroups = true;
	return NULL;
}

void sampler_find_interrupts(struct sampler *sampler)
{
	/*
	 * The handlers of softirqs, of devices' interrupts and of x86-64's others. The entry code
	 * will not do: it also leads to traps, and to what a task does before it goes on.
	 */
	static const char *const entries[] = { "__do_softirq*", "handle_softirqs*",
					       "handle_irq_event*", "handle_percpu_devid_irq*",
					       "__sysvec_*" };
	AUTO(ksyms_clear) struct ksyms ksyms = {};
	struct task_access task = {};

	task_access_find_namespace(&task);
	sampler->in_pid_namespace = task.pid_ns_inode;
	ksyms_read(KSYMS_PATH, &ksyms);
	vec_for(symbol, &ksyms) {
		for (size_t entry = 0; entry < ARRAY_SIZE(entries); entry++) {
			if (!fnmatch(entries[entry], symbol->name, 0))
				*vec_push(&sampler->interrupts) =
					(struct code_range){ symbol->address,
							     ksyms_end(&ksyms, symbol) };
		}
	}
}

static bool enters_interrupt(const struct sampler *sampler, __u64 address)
{
	vec_for(range, &sampler->interrupts) {
		if (address >= range->start && address < range->end)
			return true;
	}
	return false;
}

/* Call it while the sample still has the frames beyond the outermost program. */
static void find_context(const struct sampler *sampler, const struct ring_sample *raw,
			 struct sample *sample)
{
	/* Outside any namespace, 0 is the idle task. */
	sample->pid = raw->pid || !sampler->in_pid_namespace ? (pid_t)raw->pid : -1;
	sample->tid = sample->pid < 0 ? -1 : (pid_t)raw->tid;
	/* Of all that is asked for, it comes last. */
	if (sampler->has_cgroups)
		sample->cgroup = ((const __u64 *)raw)[raw->header.size / sizeof(__u64) - 1];
	if (!sampler->interrupts.count || !sample->depth)
		return;
	sample->has_context = !sample->frames[sample->depth - 1].code;
	for (size_t i = 0; i < sample->depth; i++) {
		if (enters_interrupt(sampler, sample->frames[i].address))
			sample->in_interrupt = i;
	}
}

int sampler_fd(const struct sampler *sampler)
{
	return sampler->epoll_fd;
}

static int compare_codes(const void *left, const void *right)
{
	const struct sampled_code *a = left;
	const struct sampled_code *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(!b->owner, !a->owner);
}

static const struct sampled_code *find_code(const struct sampler *sampler, __u64 address)
{
	size_t after = vec_lower_bound(code, &sampler->codes, code->address <= address);
	const struct sampled_code *code = after ? &sampler->codes.items[after - 1] : NULL;

	return code && address - code->address < code->length ? code : NULL;
}

static void add_frame(const struct sampler *sampler, struct sample_frame *frames, size_t *depth,
		      __u64 address)
{
	/* A return address may be the first of the next line, or of the next function. */
	address -= *depth != 0;
	if (*depth < MAX_DEPTH)
		frames[(*depth)++] = (struct sample_frame){ address, find_code(sampler, address) };
}

/*
 * arm64 walks frame records, and a leaf function has none, so the walk skips its caller. Outside
 * BPF code, the link register points into a program only in a function that the program called.
 */
static size_t read_frames(const struct sampler *sampler, const __u64 *chain, size_t length,
			  __u64 link, struct sample_frame *frames)
{
	size_t depth = 0;

	for (size_t i = 0; i < length; i++) {
		if (chain[i] >= PERF_CONTEXT_MAX)
			continue;
		if (depth == 1 && link && link != chain[i] && !frames[0].code &&
		    find_code(sampler, link - 1))
			add_frame(sampler, frames, &depth, link);
		add_frame(sampler, frames, &depth, chain[i]);
	}
	return depth;
}

static bool take_sample(void *context, int cpu, const struct ring_sample *raw)
{
	struct event *event = context;
	struct sampler *sampler = event->sampler;
	const __u64 *words = (const __u64 *)(raw + 1);
	const __u64 *depth = words + 1;
	const __u64 *chain = depth + 1;
	const __u64 *registers = chain + *depth;
	/* The top bits may hold a pointer signature. */
	__u64 link = event->has_link_register && registers[0] ? registers[1] | 0xffffULL << 48 : 0;
	struct sample_frame frames[MAX_DEPTH];
	struct sample sample = { .metric = event->metric, .weight = words[0], .frames = frames };

	(void)cpu;
	event->period = sample.weight;
	sample.depth = read_frames(sampler, chain, *depth, link, frames);
	if (sample.depth && frames[0].code) {
		sampler->in_code++;
		sampler->with_caller += sample.depth > 1;
	}
	find_context(sampler, raw, &sample);
	while (sample.depth && !frames[sample.depth - 1].code)
		sample.depth--;
	if (sample.depth)
		sampler->visit(sampler->context, &sample);
	return true;
}

static void enable_events(struct sampler *sampler, bool enable)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (sampler->events[i].rings)
			rings_enable(sampler->events[i].rings, enable);
	}
}

void sampler_start(struct sampler *sampler)
{
	vec_sort(&sampler->codes, compare_codes);
	if (!sampler->enabled)
		enable_events(sampler, true);
	sampler->enabled = true;
}

void sampler_pause(struct sampler *sampler, bool paused)
{
	sampler->paused = paused;
	enable_events(sampler, !paused);
}

static void drain_events(struct sampler *sampler)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		struct event *event = &sampler->events[i];

		if (!event->rings)
			continue;
		rings_drain(event->rings, take_sample, event);
		if (!sampler->stopped && !sampler->paused &&
		    pauses_end(&event->pauses, event->rings))
			rings_drain(event->rings, take_sample, event);
	}
}

void sampler_stop(struct sampler *sampler)
{
	/* A pause that is still open would have no length. */
	drain_events(sampler);
	enable_events(sampler, false);
	sampler->stopped = true;
}

void sampler_service(struct sampler *sampler)
{
	if (sampler->ticker_fd >= 0)
		ticker_clear(sampler->ticker_fd);
	/* Other code may have the addresses of a program that is gone. */
	if (!sampler->stopped)
		sampler_forget_code(sampler, NULL, false);
	drain_events(sampler);
}

int sampler_settle(struct sampler *sampler, size_t metric, struct coverage *coverage)
{
	struct event *event = &sampler->events[metric];
	struct ring_totals before = event->settled;
	const struct ring_totals *now = &event->settled;
	int err = rings_totals(event->rings, &event->settled);
	double seen = (double)(now->seen - before.seen);
	double running = (double)(now->running_ns - before.running_ns);
	__u64 enabled_ns = now->enabled_ns - before.enabled_ns;

	pauses_settle(&event->pauses, event->rings, enabled_ns / event->rings->rings.count);
	*coverage = (struct coverage){ .scale = 1, .period = event->period };
	if (seen > 0)
		coverage->scale += (double)(now->lost - before.lost) / seen;
	if (running > 0)
		coverage->scale *= (double)enabled_ns / running;
	return err;
}

bool sampler_sees_interrupts_off(const struct sampler *sampler, size_t metric)
{
	return sampler->events[metric].is_nmi;
}

static void add_event_notes(const struct event *event, struct notes *notes)
{
	if (event->settled.lost)
		notes_add(
			notes, NOTE_SAMPLES_DROPPED,
			"samples were dropped because bpfprof fell behind; the rest are scaled up");
	if (event->settled.running_ns < event->settled.enabled_ns)
		notes_add(notes, NOTE_SAMPLES_MULTIPLEXED,
			  "the PMU was shared, so samples cover part of the run and are scaled up");
	if (event->pauses.matter)
		notes_add(
			notes, NOTE_SAMPLES_THROTTLED,
			"the kernel paused sampling, so totals may be too low; raise kernel.perf_event_max_sample_rate");
}

void sampler_add_notes(const struct sampler *sampler, bool gone, struct notes *notes)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (sampler->events[i].rings)
			add_event_notes(&sampler->events[i], notes);
	}
	if (sampler->in_code >= WALK_EVIDENCE && !sampler->with_caller)
		notes_add(
			notes, NOTE_NO_STACK_WALK,
			"the kernel gave no callers for samples in BPF code, so time in helpers and callees may be missing; see kernel.perf_event_max_stack");
	if (gone)
		notes_add(notes, NOTE_UNLOADED, "it was unloaded during the run");
}
