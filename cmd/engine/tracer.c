// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "host/caps.h"
#include "perf/counters.h"
#include "host/cpus.h"
#include "perf/ring.h"
#include "target/prog/prog.h"
#include "uprobe_abi.h"

/* About 50,000 records: half a second at 100,000 a second. */
#define BUFFER_BYTES (8UL << 20)

struct tracer {
	struct probe probe;
	const struct targets *targets;
	struct record_sink sink;
	struct rings *rings;
	int map_fd;
};

static bool has_ret(const struct target *target, const struct run_record *sent)
{
	if (target->kind == TARGET_FUNC)
		return !(sent->valid & RECORD_NO_RET);
	return target->kind == TARGET_PROG || target_prog_func(target)->ret_size;
}

static bool take_sample(void *context, int cpu, const struct ring_sample *sample)
{
	const struct tracer *self = context;
	const __u32 *size = (const __u32 *)(sample + 1);
	struct run_record sent = {};
	struct record record;

	/* The raw data follows its 32-bit size, so it is not aligned. */
	memcpy(&sent, size + 1, *size < sizeof(sent) ? *size : sizeof(sent));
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
		.cpu = cpu,
		.pid = sample->pid,
		.tid = sample->tid,
		.goroutine = sent.goroutine,
		.valid = sent.valid,
	};
	memcpy(record.comm, sent.comm, sizeof(sent.comm));
	memcpy(record.values, sent.values, sizeof(sent.values));
	return self->sink.take(self->sink.context, &record);
}

static int tracer_read(struct probe *probe, struct snapshot *snapshot)
{
	(void)probe;
	(void)snapshot;
	return 0;
}

static int tracer_start(struct probe *probe)
{
	rings_enable(container_of(probe, struct tracer, probe)->rings, true);
	return 0;
}

static int tracer_service(struct probe *probe)
{
	struct tracer *self = container_of(probe, struct tracer, probe);

	rings_drain(self->rings, take_sample, self);
	return self->sink.flush(self->sink.context);
}

static void tracer_free(struct probe *probe)
{
	struct tracer *self = container_of(probe, struct tracer, probe);

	fd_close(&self->map_fd);
	rings_freep(&self->rings);
	free(self);
}
DEFINE_CLEANUP(struct probe *, tracer_free)

static const struct probe_ops tracer_ops = {
	.read = tracer_read,
	.start = tracer_start,
	.service = tracer_service,
	.free = tracer_free,
};

bool tracer_finish(struct tracer *tracer)
{
	rings_enable(tracer->rings, false);
	return rings_drain(tracer->rings, take_sample, tracer);
}

void tracer_close_others(struct tracer *tracer, struct probes *probes)
{
	vec_for(probe, probes) {
		if (*probe != &tracer->probe)
			(*probe)->ops->free(*probe);
	}
	probes->items[0] = &tracer->probe;
	probes->count = 1;
}

int tracer_totals(const struct tracer *tracer, struct record_totals *totals)
{
	struct ring_totals counted;
	int err = rings_totals(tracer->rings, &counted);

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
	int err = rings_open(attr, BUFFER_BYTES, &self->rings);

	if (!err)
		return 0;
	why = err == -ENOMEM ? xstrdup("no memory can be locked for them; raise ulimit -l")
			     : counter_explain(&(struct metric){}, err);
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
	vec_for(ring, &self->rings->rings) {
		if (bpf_map_update_elem(self->map_fd, &ring->cpu, &ring->fd, BPF_ANY))
			return log_err(-errno, "cannot hand CPU %d's buffer to the probes: %m",
				       ring->cpu);
	}
	return 0;
}

int tracer_open(struct probe_config *config, const struct targets *targets, struct record_sink sink,
		struct probes *probes, struct tracer **out)
{
	struct tracer *self = xcalloc(1, sizeof(*self));
	AUTO(tracer_freep) struct probe *probe = &self->probe;
	int err;

	*self = (struct tracer){
		.probe.ops = &tracer_ops, .targets = targets, .sink = sink, .map_fd = -1
	};
	err = caps_require(NEED_BPF | NEED_PERFMON, "tracing") ?: open_buffers(self);
	err = err ?: make_map(self);
	if (err)
		return err;
	config->trace_fd = self->map_fd;
	probe->fd = self->rings->epoll_fd;
	*vec_push(probes) = take_ptr(probe);
	*out = self;
	return 0;
}
