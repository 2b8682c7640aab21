// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/inside/inside.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/caps.h"
#include "inside_abi.h"
#include "method/kernel_fields.h"
#include "method/sample/stack_samples.h"
#include "method/trials.h"
#include "observer/details.h"
#include "observer/inside/split.h"
#include "target/func/func.h"

/* It needs the types of store_abi.h. */
#include "switches.skel.h"

/* Of a busy CPU. The stacks of its switches take at most about half as much again. */
#define SAMPLE_SHARE 0.01
/* Over a second of 100,000 switches, or 250 stacks. */
#define BUFFER_BYTES (8UL << 20)
#define HISTORY_BYTES (64UL << 20)

enum gap {
	GAP_SWITCHES,
	GAP_THREAD,
	GAP_CALLERS,
	GAPS,
};

struct inside_observer {
	struct observer observer;
	struct details *details;
	struct switches_bpf *skel;
	/* The first has the time of every switch, and the next the stacks of some. */
	struct rings *rings[EVENT_RECORD];
	struct history history;
	struct split split;
	struct names traced; /* the targets' */
	pid_t own_pid;
	__u64 drained_ns;
	__u64 latest_ns; /* the end of the record before, which may be offered again */
	__u64 gaps[GAPS]; /* records */
};

/* How a record that is no sample ends. */
struct sample_id {
	__u32 pid;
	__u32 tid;
	__u64 time_ns;
};

/* The probe reads the table at each switch, so a write takes the cache line from every CPU. */
static void set_interest(struct inside_observer *self, pid_t pid, enum interest interest)
{
	__u8 *entry = &self->skel->bss->interests[(__u32)pid % PID_LIMIT];

	if (*entry != interest)
		*entry = interest;
}

static bool is_followed(struct inside_observer *self, pid_t pid, __u64 time_ns)
{
	struct spaces *spaces = &self->details->stacks.spaces;

	return pid > 0 && pid != self->own_pid &&
	       (!spaces->root || spaces_is_descendant(spaces, pid, time_ns));
}

static void take_task(struct inside_observer *self, const struct task_report *task, __u64 time_ns)
{
	bool is_exit = task->header.type == PERF_RECORD_EXIT;

	if ((pid_t)task->tid <= 0)
		return;
	/* A new thread may have the id of one that has exited. */
	history_thread(&self->history, task->tid)->exited_ns = is_exit ? time_ns : 0;
	if (task->pid == task->tid)
		set_interest(self, (pid_t)task->pid,
			     !is_exit && is_followed(self, (pid_t)task->pid, clock_now_ns())
				     ? INTEREST_FOLLOWED
				     : INTEREST_UNKNOWN);
}

static bool take_switch(void *context, int cpu, const struct ring_sample *record)
{
	const struct perf_event_header *header = &record->header;
	const struct sample_id *id =
		(const struct sample_id *)((const char *)header + header->size) - 1;
	struct inside_observer *self = context;
	struct thread_history *thread;
	struct thread_events *waits;
	bool follows;

	(void)cpu;
	if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
		take_task(self, (const struct task_report *)header, id->time_ns);
	if (header->type != PERF_RECORD_SWITCH_CPU_WIDE || (pid_t)id->tid <= 0)
		return true;
	thread = history_thread(&self->history, id->tid);
	waits = &thread->events[EVENT_WAIT];
	if (!(header->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		if (waits->count && !waits->items[waits->count - 1].back_ns)
			waits->items[waits->count - 1].back_ns = id->time_ns;
		return true;
	}
	follows = is_followed(self, (pid_t)id->pid, id->time_ns);
	if (!thread->exited_ns)
		set_interest(self, (pid_t)id->pid, follows ? INTEREST_FOLLOWED : INTEREST_NONE);
	if (follows)
		history_add(&self->history, waits,
			    (struct thread_event){ id->time_ns,
						   .is_preempted =
							   header->misc &
							   PERF_RECORD_MISC_SWITCH_OUT_PREEMPT });
	else
		waits->whole_from_ns = id->time_ns + 1;
	return true;
}

static bool keep_stack(struct inside_observer *self, enum event_kind kind,
		       const struct ring_sample *sample, __u64 time_ns, const __u64 *user)
{
	if ((pid_t)sample->tid > 0 && is_followed(self, (pid_t)sample->pid, time_ns))
		history_add(&self->history,
			    &history_thread(&self->history, sample->tid)->events[kind],
			    stack_event(time_ns, (const __u64 *)(sample + 1), user));
	return true;
}

static const void *after_chain(const struct ring_sample *sample)
{
	const __u64 *chain = (const __u64 *)(sample + 1);

	return chain + 1 + *chain;
}

static bool take_wait_stack(void *context, int cpu, const struct ring_sample *sample)
{
	const __u32 *size = after_chain(sample);
	__u64 time_ns;

	(void)cpu;
	memcpy(&time_ns, size + 1, sizeof(time_ns));
	return keep_stack(context, EVENT_WAIT_STACK, sample, time_ns,
			  (const __u64 *)((const char *)(size + 1) + *size));
}

static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	(void)cpu;
	return keep_stack(context, EVENT_SAMPLE, sample, sample->time_ns, after_chain(sample));
}

static void drain(struct inside_observer *self)
{
	self->drained_ns = clock_now_ns();
	rings_drain(self->rings[EVENT_WAIT], take_switch, self);
	rings_drain(self->rings[EVENT_WAIT_STACK], take_wait_stack, self);
	rings_drain(self->rings[EVENT_SAMPLE], take_sample, self);
	self->split.wait_gaps = self->rings[EVENT_WAIT]->gaps;
	self->split.sample_gaps = self->rings[EVENT_SAMPLE]->gaps;
}

static int add_targets(struct observer *observer)
{
	struct inside_observer *self = (struct inside_observer *)observer;
	struct stacks *stacks = &self->details->stacks;

	vec_for(target, &observer->engine->targets) {
		names_intern(&self->traced, (*target)->name);
		if ((*target)->kind->code == CODE_USER)
			code_files_add(&stacks->files, func_plan(*target)->binary,
				       stacks->spaces.root);
	}
	return 0;
}

static int inside_start(struct observer *observer)
{
	struct inside_observer *self = (struct inside_observer *)observer;

	vec_for(space, &self->details->stacks.spaces.all) {
		if (space->is_descendant)
			set_interest(self, space->pid, INTEREST_FOLLOWED);
	}
	for (size_t i = 0; i < ARRAY_SIZE(self->rings); i++)
		rings_enable(self->rings[i], true);
	return 0;
}

static int inside_service(struct observer *observer)
{
	struct inside_observer *self = (struct inside_observer *)observer;

	drain(self);
	history_forget(&self->history, self->details->traced_ns > AFTERLIFE_NS
					       ? self->details->traced_ns - AFTERLIFE_NS
					       : 0);
	return 0;
}

static int note_gaps(struct observer *observer, struct snapshot *snapshot)
{
	static const char *const texts[GAPS] = {
		[GAP_SWITCHES] =
			"have no 'inside', since some of their threads' switches were lost, or were too many to keep",
		[GAP_THREAD] =
			"have no 'inside', which follows a thread: they are of goroutines, of an idle CPU or of another pid namespace",
		[GAP_CALLERS] =
			"have no 'stack', since they were too short for a sample; 'method uprobe' takes one of each",
	};
	const struct inside_observer *self = (struct inside_observer *)observer;

	for (enum gap gap = 0; gap < GAPS; gap++) {
		if (self->gaps[gap])
			notes_add(&snapshot->notes, NOTE_NO_INSIDE, "%llu records %s",
				  self->gaps[gap], texts[gap]);
	}
	return 0;
}

static void inside_clear(struct observer *observer)
{
	struct inside_observer *self = (struct inside_observer *)observer;

	switches_bpf__destroy(self->skel);
	for (size_t i = 0; i < ARRAY_SIZE(self->rings); i++)
		rings_freep(&self->rings[i]);
	split_clear(&self->split);
	history_clear(&self->history);
	names_clear(&self->traced);
}

static const struct observer_ops inside_ops = {
	.size = sizeof(struct inside_observer),
	.targets_added = add_targets,
	.start = inside_start,
	.service = inside_service,
	.complete = note_gaps,
	.clear = inside_clear,
};

static void find_traced_callers(struct inside_observer *self)
{
	struct stack_frames *callers = &self->split.inside.traced_callers;

	*callers = self->split.callers;
	while (callers->count && !names_has(&self->traced, callers->items[callers->count - 1].name))
		callers->count--;
}

void inside_complete(const struct engine *engine, struct record *record)
{
	struct inside_observer *self = engine_observer(engine, &inside_ops);
	bool has_thread = record->has_thread && record->tid && !record->goroutine;
	bool is_first, is_split;

	if (!self)
		return;
	is_first = record->end_ns != self->latest_ns;
	self->latest_ns = record->end_ns;
	if (record->end_ns >= self->drained_ns)
		drain(self);
	is_split = has_thread && split_record(&self->split, record);
	if (engine->args->inside && is_split) {
		find_traced_callers(self);
		record->inside = &self->split.inside;
	} else if (engine->args->inside) {
		self->gaps[has_thread ? GAP_SWITCHES : GAP_THREAD] += is_first;
	}
	if (!engine->args->stack || record->stack)
		return;
	if (is_split && self->split.callers.count)
		record->stack = &self->split.callers;
	else
		self->gaps[GAP_CALLERS] += is_first;
}

static int open_events(struct inside_observer *self)
{
	const struct perf_event_attr switches = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_id_all = 1,
		.context_switch = 1,
		.task = 1,
	};
	struct perf_event_attr attr = stack_samples_attr(STACK_COPY_BYTES);
	struct sample_rate rate = {};
	AUTO_FREE char *why = NULL;
	int err;

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	attr.exclude_callchain_user = 1;
	err = stack_samples_open(attr, SAMPLE_SHARE, &self->rings[EVENT_SAMPLE], &rate);
	self->split.period_ns = rate.period_ns;
	log_debug("a sample takes %.0f ns, and comes every %llu ns", rate.cost_ns, rate.period_ns);
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	attr.sample_period = 1;
	attr.sample_type |= PERF_SAMPLE_RAW;
	err = err ?: rings_open(attr, BUFFER_BYTES, &self->rings[EVENT_WAIT_STACK]);
	err = err ?: rings_open(switches, BUFFER_BYTES, &self->rings[EVENT_WAIT]);
	if (!err)
		return 0;
	why = rings_explain(err);
	return log_err(err, "cannot open the buffers for samples and context switches: %s", why);
}

static int load_probe(struct inside_observer *self)
{
	int err;

	self->skel = switches_bpf__open();
	if (self->skel) {
		self->skel->rodata->has_task_registers = kernel_has_helper(BPF_FUNC_task_pt_regs);
		self->skel->rodata->state_in_task = task_field_offset("__state", sizeof(__u32));
		self->skel->rodata->follows_all = !self->details->stacks.spaces.root;
		task_access_find_namespace(&self->skel->rodata->store_settings.task);
	}
	err = self->skel ? switches_bpf__load(self->skel) ?: switches_bpf__attach(self->skel)
			 : -errno;
	if (err)
		return log_err(
			err, "cannot probe context switches: %s; --debug shows the kernel's reason",
			strerror(-err));
	return rings_install(self->rings[EVENT_WAIT_STACK], bpf_map__fd(self->skel->maps.stacks));
}

int inside_open(struct engine *engine)
{
	const struct args *args = engine->args;
	struct inside_observer *self;
	int err;

	/* The kernel copies no stack for the records that a method writes by itself. */
	if (!args->inside && !(args->stack && engine_method(engine)->records))
		return 0;
	err = caps_require(NEED_BPF | NEED_PERFMON, "sampling the stacks of traced calls");
	if (err)
		return err;
	self = engine_observe(engine, &inside_ops);
	self->details = details_of(engine);
	self->own_pid = getpid();
	self->history.max_bytes = HISTORY_BYTES;
	self->split = (struct split){ &self->history, .stacks = &self->details->stacks };
	err = open_events(self) ?: load_probe(self);
	for (size_t i = 0; !err && i < ARRAY_SIZE(self->rings); i++)
		err = engine_wake_on(engine, self->rings[i]->epoll_fd);
	return err;
}
