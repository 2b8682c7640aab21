// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/details.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdint.h>

#include "base/clock.h"
#include "host/caps.h"
#include "method/call_settings.h"
#include "method/store.h"
#include "method/trials.h"

#define LOOK_PERIOD_NS (200 * NS_PER_MS)

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct key_name *)a)->key, ((const struct key_name *)b)->key);
}

static const struct key_name *find_key(const struct details *self, __s64 key)
{
	if (!self->sorted_keys)
		return NULL;
	return bsearch(&(struct key_name){ .key = key }, self->keys.items, self->sorted_keys,
		       sizeof(struct key_name), compare_keys);
}

static struct stack_frame explain(struct details *self, const struct key_detail *detail)
{
	struct arg_settings settings = arg_settings_of(&self->observer.engine->config.args);
	struct call_args args = { .values = { detail->length }, .valid = 1 };
	AUTO_FREE char *text = NULL;

	if (detail->dimension == BY_CALLER && self->in_kernel)
		return stacks_kernel_caller(&self->stacks, detail->addresses, CALLER_ADDRESSES);
	if (detail->dimension == BY_CALLER)
		return stacks_user_caller(&self->stacks, (pid_t)detail->pid, detail->time_ns,
					  detail->addresses[0]);
	memcpy(args.text, detail->text, sizeof(args.text));
	text = arg_value_of(&settings, &args, 0).text;
	return (struct stack_frame){ .name = names_intern(&self->stacks.files.names, text) };
}

static void visit_detail(void *context, const void *key, const void *value)
{
	const struct key_detail *detail = value;
	struct details *self = context;
	struct stack_frame frame;

	if (!detail->time_ns || find_key(self, *(const __s64 *)key))
		return;
	frame = explain(self, detail);
	*vec_push(&self->keys) = (struct key_name){ *(const __s64 *)key, frame.name, frame.source };
}

/* A caller is named soon after its first call, while its process and its file are still known. */
static int look(struct details *self)
{
	int fd = self->observer.engine->config.details_fd;
	int err;

	self->looked_ns = clock_now_ns();
	err = fd < 0 ? 0
		     : store_visit_map(fd, sizeof(__s64), sizeof(struct key_detail), visit_detail,
				       self);
	if (self->sorted_keys != self->keys.count)
		vec_sort(&self->keys, compare_keys);
	self->sorted_keys = self->keys.count;
	spaces_forget(&self->stacks.spaces, fd < 0 ? self->traced_ns : self->looked_ns);
	return err;
}

static int details_service(struct observer *observer)
{
	struct details *self = (struct details *)observer;

	if (self->stacks.spaces.reports)
		spaces_update(&self->stacks.spaces);
	code_files_let_writers_in(&self->stacks.files);
	return clock_now_ns() - self->looked_ns < LOOK_PERIOD_NS ? 0 : look(self);
}

static void details_clear(struct observer *observer)
{
	struct details *self = (struct details *)observer;

	stacks_clear(&self->stacks);
	vec_free(&self->keys);
	fd_close(&observer->engine->config.details_fd);
}

static int make_map(struct method_config *config)
{
	LIBBPF_OPTS(bpf_map_create_opts, options,
		    .map_flags = kernel_has_growing_maps() ? BPF_F_NO_PREALLOC : 0);

	config->details_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "bpfprof_details", sizeof(__s64),
					    sizeof(struct key_detail), KEY_DETAIL_LIMIT, &options);
	if (config->details_fd < 0)
		return log_err(
			-errno,
			"cannot create the map for a breakdown's names: %m; see 'bpfprof feature'");
	return 0;
}

/* Each name gets one slice, whose key is the name's address. */
static void join_by_name(const struct details *self, struct slices *slices, enum key_form form)
{
	struct slices joined = { .form = form };

	vec_for(slice, slices) {
		const struct key_name *known = slice->key >= 0 ? find_key(self, slice->key) : NULL;
		__s64 nameless = known ? SLICE_UNKNOWN : slice->key < 0 ? slice->key : SLICE_OTHER;
		struct slice *sum = slices_get(
			&joined, known && known->name ? (__s64)(uintptr_t)known->name : nameless);

		if (known && known->name && !sum->name) {
			sum->name = xstrdup(known->name);
			sum->source = known->source;
		}
		sum->run_cnt += slice->run_cnt;
		for (size_t i = 0; i < METRIC_SLOTS; i++)
			tally_merge(&sum->tallies[i], &slice->tallies[i]);
	}
	slices_clear(slices);
	*slices = joined;
}

static void name_numbers(struct slices *slices, enum arg_type type)
{
	slices->form = type == ARG_PTR	 ? KEY_AS_NAME
		       : type == ARG_U64 ? KEY_AS_UNSIGNED
					 : KEY_AS_NUMBER;
	vec_for(slice, slices) {
		free(slice->name);
		slice->name = xasprintf(type == ARG_PTR	  ? "0x%llx"
					: type == ARG_U64 ? "%llu"
							  : "%lld",
					slice->key);
	}
}

/* Names the slices of by_arg and by_caller, and joins those of one caller. */
static int details_complete(struct observer *observer, struct snapshot *snapshot)
{
	struct details *self = (struct details *)observer;
	enum arg_type type = self->observer.engine->config.args.items->type;
	int err = look(self);

	vec_for(series, &snapshot->series) {
		join_by_name(self, &series->by[BY_CALLER], KEY_AS_SOURCE);
		if (type == ARG_STR)
			join_by_name(self, &series->by[BY_ARG], KEY_AS_NAME);
		else
			name_numbers(&series->by[BY_ARG], type);
	}
	return err;
}

static int follow_processes(struct details *self)
{
	struct engine *engine = self->observer.engine;
	struct spaces *spaces = &self->stacks.spaces;
	int err = spaces_open(spaces, engine->args->pid);

	if (err)
		return log_err(
			err,
			"cannot follow the files that processes map: %s; allow perf events, or raise ulimit -l",
			strerror(-err));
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
	bool has_keys = args->view.by[BY_ARG] || args->view.by[BY_CALLER];
	struct details *self;
	int err;

	if (!has_keys && !args->stack)
		return 0;
	err = caps_require(NEED_BPF | NEED_PERFMON, "probing functions");
	if (err)
		return err;
	self = engine_observe(engine, &details_ops);
	self->in_kernel = target_kind_selected(args)->code == CODE_KERNEL;
	if (has_keys)
		err = make_map(&engine->config);
	if (!err && (args->stack || (args->view.by[BY_CALLER] && !self->in_kernel)))
		err = follow_processes(self);
	return err;
}

struct details *details_of(const struct engine *engine)
{
	return engine_observer(engine, &details_ops);
}
