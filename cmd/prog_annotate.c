// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog annotate`: the source lines where the selected programs' cost goes. */
#include "base/clock.h"
#include "format/annotation.h"
#include "engine/run.h"
#include "method/sample/tree.h"
#include "profile.h"
#include "target/prog/chain.h"

struct annotate {
	const struct args *args;
	struct probes *probes;
	struct child *child;
	struct sample_tree *tree;
	struct printer printer;
	__u64 printed_ns; /* how much of the run earlier intervals covered */
	bool command_failed;
};

static int print_next(void *context)
{
	struct annotate *self = context;
	AUTO_FREE char *failure = self->child ? child_failure(self->child) : NULL;
	AUTO(annotation_clear) struct annotation annotation = {};
	bool whole = annotation_is_cumulative(self->printer.format);
	__u64 elapsed_ns = (self->probes->stopped_ns ?: clock_now_ns()) - self->probes->started_ns;
	int err = sample_tree_read(self->tree, !whole, &annotation);

	if (err)
		return err;
	if (failure) {
		notes_add(&annotation.notes, NOTE_COMMAND_FAILED, "%s %s", self->args->argv[0],
			  failure);
		self->command_failed = true;
	}
	annotation.timestamp_ns = clock_read_ns(CLOCK_REALTIME);
	annotation.duration_ns = elapsed_ns - self->printed_ns;
	machine_describe(&annotation.machine);
	self->printed_ns = whole ? 0 : elapsed_ns;
	return annotation_write(&self->printer, &annotation);
}

static int annotate_run(struct annotate *self)
{
	struct run run = {
		.args = self->args,
		.probes = self->probes,
		.child = self->child,
		.on_interval = print_next,
		.context = self,
	};
	int err = run_to_end(&run) ?: print_next(self);

	if (err)
		return err;
	return self->command_failed ? STATUS_COMMAND : STATUS_OK;
}

int cmd_prog_annotate(const struct args *args, struct output *output)
{
	AUTO(child_freep) struct child *child = NULL;
	AUTO(targets_clear) struct targets targets = {};
	struct probe_config config;
	AUTO(probes_clear) struct probes probes = {};
	struct annotate self = {
		.args = args,
		.probes = &probes,
		.printer = { .output = output,
			     .format = args->format,
			     .pretty = args->pretty,
			     .intervals = args->interval_ns != 0 },
	};
	int err;

	if (args->interval_ns && annotation_is_cumulative(args->format) && !output->pending)
		return log_err(
			-EUSAGE,
			"with 'interval', each picture replaces the one before; give it a file with -o");
	err = profile_spawn(args, &child) ?: prog_resolve(args, &targets);
	err = err ?: prog_chain_add_callees(&targets);
	if (err)
		return err;
	self.child = child;
	probe_config_init(&config, args, child);
	return sample_tree_open(&config, &targets, &probes, &self.tree) ?: annotate_run(&self);
}
