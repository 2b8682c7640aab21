// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog annotate`: the source lines where the selected programs' cost goes. */
#include "base/clock.h"
#include "commands.h"
#include "engine/discovery.h"
#include "format/annotation.h"
#include "method/sample/tree.h"
#include "observer/attach_scan.h"

struct annotate {
	struct engine engine;
	struct method *tree;
	struct printer printer;
	__u32 limit;
	__u64 printed_ns; /* how much of the run earlier intervals covered */
	bool command_failed;
};

static int print_next(void *context)
{
	struct annotate *self = context;
	AUTO_FREE char *failure = engine_command_failure(&self->engine);
	AUTO(annotation_clear) struct annotation annotation = {};
	bool whole = printer_is_cumulative(&self->printer);
	__u64 elapsed_ns = method_set_elapsed_ns(&self->engine.methods);
	int err = sample_tree_read(self->tree, !whole, &annotation);

	if (err)
		return err;
	if (failure)
		notes_add(&annotation.notes, NOTE_COMMAND_FAILED, "%s", failure);
	self->command_failed |= failure != NULL;
	annotation.timestamp_ns = clock_read_ns(CLOCK_REALTIME);
	annotation.duration_ns = elapsed_ns - self->printed_ns;
	annotation.limit = self->limit;
	annotation.machine = self->engine.machine;
	self->printed_ns = whole ? 0 : elapsed_ns;
	return annotation_write(&self->printer, &annotation);
}

int cmd_prog_annotate(const struct args *args, struct output *output)
{
	struct annotate self = { .printer = printer_for(args, output), .limit = args->view.limit };
	AUTO(program_objects_clear) struct program_objects objects = {};
	struct consumer consumer = { .context = &self,
				     .on_interval = print_next,
				     .interval_ns = args->interval_ns,
				     .shows_progress = true };
	struct engine *engine = &self.engine;
	int err;

	err = program_objects_open(args, &objects);
	if (err)
		return err;
	err = engine_open(engine, args, output);
	attach_scan_open(engine);
	err = err ?: discovery_resolve(engine);
	engine->config.method = METHOD_SAMPLE;
	engine->methods.only = &sample_tree_method;
	err = err ?: method_set_open(&engine->methods, &sample_tree_method, &self.tree);
	if (!err)
		sample_tree_use_objects(self.tree, &objects);
	err = err ?: engine_attach(engine) ?: engine_run(engine, &consumer);
	err = err ?: (engine->targets.count ? print_next(&self) : 0) ?: discovery_check(engine);
	engine_clear(engine);
	return err ?: self.command_failed ? STATUS_COMMAND : STATUS_OK;
}
