// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/details.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/clock.h"
#include "host/caps.h"
#include "method/call_settings.h"

/* It holds all the strings that one target has keys for, even if nobody reads it meanwhile. */
#define BUFFER_BYTES (8U << 20)

static const struct key_namer *const namers[DIMENSION_COUNT] = {
#define DIMENSION(id, word, help, of, key, namer, ...) [id] = &namer,
#include "dimension_table.h"
};

static void take_detail(void *context, const struct key_detail *detail)
{
	struct key_names *names = context;

	code_files_let_writers_in(&names->stacks->files);
	key_names_add(names, detail, namers[detail->dimension]->describe(names, detail));
}

static int take_record(void *context, void *record, size_t size __attribute__((unused)))
{
	take_detail(context, record);
	return 0;
}

static int details_service(struct observer *observer)
{
	struct details *self = (struct details *)observer;
	__u64 now_ns = clock_now_ns();

	if (self->stacks.spaces.reports)
		spaces_update(&self->stacks.spaces);
	code_files_let_writers_in(&self->stacks.files);
	if (self->buffer)
		ring_buffer__consume(self->buffer);
	spaces_forget(&self->stacks.spaces,
		      observer->engine->config.traces ? self->traced_ns : now_ns);
	return 0;
}

static void explain_unknown_args(struct series *series)
{
	vec_for(slice, &series->by[BY_ARG]) {
		if (slice->key == SLICE_UNKNOWN && slice->run_cnt &&
		    !notes_have(&series->target->notes, NOTE_UNREADABLE_ARG))
			notes_add(
				&series->notes, NOTE_UNREADABLE_ARG,
				"the argument is (unknown) where it was NULL, or " ARG_FAULT_REASON);
	}
}

static int details_complete(struct observer *observer, struct snapshot *snapshot)
{
	struct details *self = (struct details *)observer;

	details_service(observer);
	vec_for(series, &snapshot->series) {
		for_each_dimension(by) {
			if (self->names.config->by[by] && namers[by]->name)
				namers[by]->name(&self->names, by, &series->by[by]);
		}
		explain_unknown_args(series);
	}
	return 0;
}

static void details_clear(struct observer *observer)
{
	struct details *self = (struct details *)observer;

	ring_buffer__free(self->buffer);
	key_names_clear(&self->names);
	stacks_clear(&self->stacks);
	fd_close(&observer->engine->config.details_fd);
}

static int open_buffer(struct details *self)
{
	struct engine *engine = self->observer.engine;
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "bpfprof_details", 0, 0, BUFFER_BYTES, NULL);

	engine->config.details_fd = fd;
	self->buffer = fd < 0 ? NULL : ring_buffer__new(fd, take_record, &self->names, NULL);
	if (!self->buffer)
		return log_err(
			-errno,
			"cannot create the buffer for a breakdown's names: %m; see 'bpfprof feature'");
	return engine_wake_on(engine, fd);
}

static int follow_processes(struct details *self)
{
	struct engine *engine = self->observer.engine;
	struct spaces *spaces = &self->stacks.spaces;
	/* COMMAND only bounds a run of kernel functions. */
	const struct child *child = self->names.in_kernel ? NULL : engine->config.child;
	int err = spaces_open(spaces, child ? child->pid : engine->args->pid);
	AUTO_FREE char *why = err ? rings_explain(err) : NULL;

	if (err)
		return log_err(err, "cannot follow the files that processes map: %s", why);
	return engine_wake_on(engine, spaces->reports->epoll_fd);
}

static const struct observer_ops details_ops = {
	.size = sizeof(struct details),
	.service = details_service,
	.complete = details_complete,
	.clear = details_clear,
};

int details_open(struct engine *engine)
{
	const struct args *args = engine->args;
	bool uses_bpf = !(engine_method(engine)->abilities & ABILITY_NO_BPF);
	bool has_stacks = args->stack || args->inside;
	bool names = false, describes = false, follows = false;
	struct details *self;
	int err;

	for_each_dimension(by) {
		names |= args->view.by[by] && namers[by]->name;
		describes |= args->view.by[by] && namers[by]->describe;
		follows |= args->view.by[by] && namers[by]->follows_mappings;
	}
	if (!names && !has_stacks)
		return 0;
	err = uses_bpf ? caps_require(NEED_BPF | NEED_PERFMON, "probing functions") : 0;
	if (err)
		return err;
	self = engine_observe(engine, &details_ops);
	self->names.config = &engine->config;
	self->names.stacks = &self->stacks;
	self->names.in_kernel = target_kind_selected(args)->code == CODE_KERNEL;
	engine->config.key_sink = (struct key_sink){ take_detail, &self->names };
	if (describes && uses_bpf)
		err = open_buffer(self);
	if (!err && (has_stacks || (follows && !self->names.in_kernel)))
		err = follow_processes(self);
	return err;
}

struct details *details_of(const struct engine *engine)
{
	return engine_observer(engine, &details_ops);
}
