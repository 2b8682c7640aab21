// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/within.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "host/caps.h"
#include "method/uprobe/uprobe.h"
#include "target/func/func.h"

/* Threads that can be inside the function at once. */
#define MOST_THREADS 16384

/* It wraps the function's probe, whose own series are no part of the result. */
struct within {
	struct probe probe;
	struct probe_config config;
	struct targets targets;
	struct probes inner;
	struct target all; /* stands for several functions */
};

static void note_losses(const struct series *series, struct snapshot *snapshot)
{
	if (series->lost[LOSS_NO_EXIT])
		notes_add(
			&snapshot->notes, NOTE_WITHIN_OPEN,
			"the end of some calls of %s was not seen, so later runs on their threads may count as inside",
			series->target->name);
	if (series->lost[LOSS_TABLE_FULL])
		notes_add(
			&snapshot->notes, NOTE_WITHIN_FULL,
			"too many calls of %s were open at once, so the runs inside some are missing",
			series->target->name);
}

static void pass_on_notes(const struct target *target, const struct notes *notes,
			  struct snapshot *snapshot)
{
	vec_for(note, notes)
		notes_add(&snapshot->notes, note->id, "%s: %s", target->name, note->text);
}

static int within_read(struct probe *probe, struct snapshot *snapshot)
{
	struct within *self = container_of(probe, struct within, probe);
	AUTO(snapshot_clear) struct snapshot calls = {};
	int err = probes_read(&self->inner, &calls);

	snapshot->within = self->targets.count == 1 ? self->targets.items[0] : &self->all;
	vec_for(series, &calls.series) {
		const char *failure = series->error ?: series->target->error;

		if (failure)
			return log_err(-ENODATA, "'within' cannot probe %s: %s",
				       series->target->name, failure);
		snapshot->within_calls += series->run_cnt;
		note_losses(series, snapshot);
		pass_on_notes(series->target, &series->target->notes, snapshot);
		pass_on_notes(series->target, &series->notes, snapshot);
	}
	notes_merge(&snapshot->notes, &calls.notes);
	return err;
}

static int within_start(struct probe *probe)
{
	return probes_start(&container_of(probe, struct within, probe)->inner);
}

static int within_service(struct probe *probe)
{
	struct within *self = container_of(probe, struct within, probe);
	int err = probes_service(&self->inner);

	probe->fd = self->inner.items[0]->fd;
	return err;
}

static void within_stop(struct probe *probe)
{
	probes_stop(&container_of(probe, struct within, probe)->inner);
}

static void within_free(struct probe *probe)
{
	struct within *self = container_of(probe, struct within, probe);

	probes_clear(&self->inner);
	targets_clear(&self->targets);
	fd_close(&self->config.within_fd);
	free(self->all.name);
	free(self);
}
DEFINE_CLEANUP(struct probe *, within_free)

static const struct probe_ops within_ops = {
	.read = within_read,
	.start = within_start,
	.service = within_service,
	.stop = within_stop,
	.free = within_free,
};

static int resolve(const struct args *args, const struct child *child, struct targets *targets)
{
	struct func_query query = {
		.selectors = &args->within,
		.count = 1,
		.pid = args->pid,
		.command_path = child ? child->path : NULL,
		.command_argv = args->argv,
		.pid_all = args->pid_all,
		.exits = true,
	};
	int err = func_resolve(&query, targets);

	vec_for(target, targets) {
		const char *why = err ? NULL : (*target)->error ?: func_plan(*target)->count_only;

		if (why)
			return log_err(
				-ENOTSUP,
				"'within' must see each call of %s end, and cannot: %s; name its caller instead",
				(*target)->name, why);
	}
	return err;
}

static int make_map(struct probe_config *config)
{
	int err = caps_require(NEED_BPF | NEED_PERFMON, "'within'");

	if (err)
		return err;
	config->within_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "bpfprof_within", sizeof(__u32),
					   sizeof(__u32), MOST_THREADS, NULL);
	if (config->within_fd < 0)
		return log_err(-errno,
			       "cannot create the map for 'within': %m; see 'bpfprof feature'");
	return 0;
}

/* Fails now for a function that the kernel refuses, and not after COMMAND has run. */
static int check_probed(struct within *self)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};

	return within_read(&self->probe, &snapshot);
}

static int open_probe(const struct args *args, struct probe_config *config, struct probes *probes)
{
	struct within *self = xcalloc(1, sizeof(*self));
	AUTO(within_freep) struct probe *probe = &self->probe;
	int err;

	probe->ops = &within_ops;
	probe_config_init(&self->config, args, config->child);
	self->config.metrics = (struct metric_set){};
	metric_set_ensure(&self->config.metrics, "time");
	self->config.every = 1;
	self->config.raw = true;
	memset(self->config.by, 0, sizeof(self->config.by));
	self->all = (struct target){ .kind = TARGET_FUNC, .name = xstrdup(args->within.glob) };
	err = resolve(args, config->child, &self->targets) ?: make_map(&self->config);
	err = err ?: uprobe_probes_open(&self->config, &self->targets, &self->inner);
	err = err ?: check_probed(self);
	if (err)
		return err;
	config->within_fd = self->config.within_fd;
	config->method = METHOD_FENTRY;
	probe->fd = self->inner.items[0]->fd;
	*vec_push(probes) = take_ptr(probe);
	return 0;
}

int within_open(const struct args *args, struct probe_config *config, struct probes *probes)
{
	if (!args->within.text)
		return 0;
	if (args->method != METHOD_AUTO && args->method != METHOD_FENTRY)
		return log_err(
			-EUSAGE,
			"only fentry can tell which thread a run is on; with 'within', leave out 'method'");
	return open_probe(args, config, probes);
}
