// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/caps.h"
#include "method/call_settings.h"
#include "observer/details.h"
#include "observer/inside/inside.h"
#include "host/cpus.h"
#include "perf/ring.h"

/* About 50,000 records: half a second at 100,000 a second. */
#define BUFFER_BYTES (8UL << 20)
/* About 500 with their stacks. */
#define STACK_BUFFER_BYTES (16UL << 20)

struct tracer {
	struct observer observer;
	const struct targets *targets;
	record_sink *take;
	void *context;
	struct method *method; /* if it has the records; or else they are in `rings` */
	struct rings *rings;
	int map_fd;
	struct arg_settings arg_settings;
	struct details *details; /* with `stack` or `inside` */
	struct stack_frames frames;
	__u32 faults_explained; /* a bit for each argument */
	struct stack_record received;
};

static bool has_ret(const struct target *target, const struct run_record *sent)
{
	if (target->kind->code != CODE_BPF)
		return !(sent->valid & RECORD_NO_RET);
	return !target->kind->returns_void || !target->kind->returns_void(target);
}

static void convert_values(struct metric_set *metrics, const struct run_record *sent,
			   struct record *record)
{
	for (size_t i = 0; i < metrics->count; i++) {
		struct metric *metric = &metrics->items[i];

		if (sent->valid >> i & 1 && sent->values[i])
			metric->unproven = false;
		record->valid &= ~((__u32)metric->unproven << i);
		if (metric->on_core_pmu && prog_stops_pmu(record->target, !sent->values[i]))
			record->valid &= ~(1U << i);
		record->values[i] = metric_scaled(metric, sent->values[i]);
	}
}

static bool has_stacks(const struct tracer *self)
{
	return self->observer.engine->args->stack;
}

static bool has_kernel_stacks(const struct tracer *self)
{
	return has_stacks(self) && self->details->names.in_kernel;
}

static enum stack_start stack_start_of(const struct record *record)
{
	if (record->target->kind->code != CODE_USER || record->target->kind->is_span)
		return START_INSIDE;
	return record->valid & RECORD_RETURNED ? START_RETURNED : START_AT_RET;
}

/* `user` is where the sample goes on after its raw data: the registers, and then the stack. */
static void add_stack(struct tracer *self, const struct ring_sample *sample, const __u64 *user,
		      struct record *record)
{
	const __u64 *chain = (const __u64 *)(sample + 1);
	struct user_stack stack = { (pid_t)sample->pid, sample->time_ns, stack_start_of(record),
				    .rest = &self->received.rest };

	self->frames.count = 0;
	record->stack = &self->frames;
	if (has_kernel_stacks(self))
		stacks_add_kernel(&self->details->stacks, chain + 1, *chain, &self->frames);
	if (user_stack_parse(&stack, user))
		stacks_add_user(&self->details->stacks, &stack, &self->frames);
}

static bool pass_on(void *context, struct record *record, const struct call_args *args)
{
	struct tracer *self = context;
	bool is_taken;

	record->arg_count = self->arg_settings.count;
	for (size_t i = 0; i < record->arg_count; i++) {
		const struct arg_spec *spec = &self->observer.engine->config.args.items[i];

		record->args[i] = arg_value_of(&self->arg_settings, args, i);
		if ((args->faulted & ~self->faults_explained) >> i & 1)
			log_warn("%s: argument %.*s is null where " ARG_FAULT_REASON,
				 record->target->name, spec->length, spec->text);
		self->faults_explained |= args->faulted & 1U << i;
	}
	inside_complete(self->observer.engine, record);
	is_taken = self->take(self->context, record);
	for (size_t i = 0; i < record->arg_count; i++)
		free(record->args[i].text);
	return is_taken;
}

static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	struct tracer *self = context;
	const __u64 *chain = (const __u64 *)(sample + 1);
	const __u32 *size = (const __u32 *)(has_kernel_stacks(self) ? chain + 1 + *chain : chain);
	struct run_record sent;
	struct record record;

	/* The raw data follows its 32-bit size, so it is not aligned. */
	self->received.rest.present = 0;
	memcpy(&self->received, size + 1, MIN(*size, sizeof(self->received)));
	sent = self->received.call.run;
	if (sent.target >= self->targets->count)
		abort();
	record = (struct record){
		.target = self->targets->items[sent.target],
		.start_ns = sent.start_ns,
		.end_ns = sample->time_ns,
		.gap_ns = sent.gap_ns,
		.ret = sent.ret,
		.has_ret = has_ret(self->targets->items[sent.target], &sent),
		/* The probe has the ids of the first pid namespace, and perf those of ours. */
		.has_thread = !sent.tid || ((__s32)sample->pid > 0 && (__s32)sample->tid > 0),
		.has_cpu = true,
		.cpu = cpu,
		.pid = sample->pid,
		.tid = sample->tid,
		.goroutine = sent.goroutine,
		.valid = sent.valid,
	};
	memcpy(record.comm, sent.comm, sizeof(sent.comm));
	convert_values(&self->observer.engine->config.metrics, &sent, &record);
	if (has_stacks(self))
		add_stack(self, sample, (const __u64 *)((const char *)(size + 1) + *size), &record);
	return pass_on(self, &record, &self->received.call.args);
}

static int tracer_start(struct observer *observer)
{
	struct tracer *self = (struct tracer *)observer;

	if (self->rings)
		rings_enable(self->rings, true);
	return 0;
}

static void tracer_clear(struct observer *observer)
{
	fd_close(&((struct tracer *)observer)->map_fd);
	rings_freep(&((struct tracer *)observer)->rings);
	vec_free(&((struct tracer *)observer)->frames);
}

void tracer_drain(struct tracer *tracer)
{
	__u64 now_ns = clock_now_ns();
	bool is_empty = tracer->method ? tracer->method->ops->records->drain(tracer->method,
									     pass_on, tracer)
				       : rings_drain(tracer->rings, take_sample, tracer);

	if (is_empty && tracer->details)
		tracer->details->traced_ns = now_ns;
}

int tracer_totals(const struct tracer *tracer, struct record_totals *totals)
{
	struct ring_totals counted;
	int err;

	if (tracer->method) {
		*totals = tracer->method->ops->records->totals(tracer->method);
		return 0;
	}
	err = rings_totals(tracer->rings, &counted);
	*totals = (struct record_totals){ .written = counted.seen, .dropped = counted.lost };
	return err;
}

static int open_buffers(struct tracer *self)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
	};
	AUTO_FREE char *why = NULL;
	int err;

	/*
	 * The kernel copies a stack only for the records that are sent, so other calls pay nothing.
	 */
	if (has_stacks(self)) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
				    (has_kernel_stacks(self) ? PERF_SAMPLE_CALLCHAIN : 0);
		attr.sample_regs_user = STACK_REGISTER_MASK;
		attr.sample_stack_user = STACK_COPY_BYTES;
		attr.exclude_callchain_user = 1;
	}
	err = rings_open(attr, has_stacks(self) ? STACK_BUFFER_BYTES : BUFFER_BYTES, &self->rings);
	if (!err)
		return 0;
	why = rings_explain(err);
	return log_err(err, "cannot open the buffers for records: %s", why);
}

static int make_map(struct tracer *self)
{
	AUTO(cpus_clear) struct cpus possible = {};
	int err = cpus_possible(&possible);

	if (err)
		return err;
	self->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "bpfprof_records", sizeof(int),
				      sizeof(int), possible.items[possible.count - 1] + 1, NULL);
	if (self->map_fd < 0)
		return log_err(-errno,
			       "cannot create the map for records: %m; see 'bpfprof feature'");
	return rings_install(self->rings, self->map_fd);
}

int tracer_open(struct engine *engine, record_sink *take, void *context, struct tracer **out)
{
	static const struct observer_ops ops = {
		.size = sizeof(struct tracer),
		.start = tracer_start,
		.clear = tracer_clear,
	};
	struct tracer *self;
	const struct method_ops *method = engine_method(engine);
	int err = method->records ? 0 : caps_require(NEED_BPF | NEED_PERFMON, "tracing");

	if (err)
		return err;
	self = *out = engine_observe(engine, &ops);
	*self = (struct tracer){ self->observer,
				 &engine->targets,
				 take,
				 context,
				 .map_fd = -1,
				 .arg_settings = arg_settings_of(&engine->config.args),
				 .details = details_of(engine) };
	if (method->records)
		return method_set_open(&engine->methods, method, &self->method);
	err = open_buffers(self) ?: make_map(self);
	engine->config.trace_fd = self->map_fd;
	return err ?: engine_wake_on(engine, self->rings->epoll_fd);
}
