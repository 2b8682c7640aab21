// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/builds.h"

#include <math.h>

#include "base/clock.h"
#include "target/func/func.h"

/* Processes go on running a file that was replaced, so it keeps its probes, up to this limit. */
#define MAX_OLD_BUILDS 4
/* A file that has not changed for this long is taken to be complete. */
#define SETTLE_NS (500 * NS_PER_MS)

/* What the selectors named at one time. */
struct build {
	struct method_config config;
	struct targets targets;
	struct method *method;
	__u64 runs;
	__u64 ran_ns; /* when `runs` last grew */
	bool is_leaving; /* the next read is its last */
	bool has_left;
};

struct builds {
	struct observer observer;
	const struct method_ops *ops;
	struct method_config config;
	struct func_query query;
	VEC(struct build *) list; /* the newest is last */
	__u64 stamp; /* of the newest one's files, as last seen */
	__u64 stamp_ns;
	__u64 tried_stamp;
};

static void build_free(struct build *build)
{
	method_freep(&build->method);
	targets_clear(&build->targets);
	free(build);
}
DEFINE_CLEANUP(struct build *, build_free)

#define files_call(build, op, ...) (build)->method->ops->files->op((build)->method, ##__VA_ARGS__)

static struct build *newest(const struct builds *self)
{
	return self->list.items[self->list.count - 1];
}

/* The process of `pid` may still run the very files that have probes. */
static bool has_new_file(const struct builds *self, const struct build *build)
{
	vec_for(target, &build->targets) {
		if (!files_call(newest(self), is_probed, *target))
			return true;
	}
	return false;
}

/* No file may count in two builds. */
static void make_room(struct builds *self, const struct build *fresh)
{
	struct build *idlest = NULL;
	size_t staying = 0;

	vec_for(old, &self->list) {
		vec_for(target, &fresh->targets)
			files_call(*old, drop, *target);
		(*old)->is_leaving |= !files_call(*old, is_probed, NULL);
		if ((*old)->is_leaving)
			continue;
		staying++;
		if (!idlest || (*old)->ran_ns < idlest->ran_ns)
			idlest = *old;
	}
	if (staying <= MAX_OLD_BUILDS)
		return;
	log_warn(
		"only %d earlier builds keep their probes, so the one that ran longest ago loses them",
		MAX_OLD_BUILDS);
	self->ops->stop(idlest->method);
	idlest->is_leaving = true;
}

/* Returns 1 if it has added one, which does not count yet. */
static int add_build(struct builds *self)
{
	AUTO(build_freep) struct build *build = xcalloc(1, sizeof(*build));
	int err = func_resolve(&self->query, &build->targets);

	if (err || (self->list.count && !has_new_file(self, build)))
		return err;
	/* Calibration must meet no other build's probes on bpfprof's own functions. */
	vec_for(old, &self->list)
		files_call(*old, drop_own);
	build->config = self->config;
	err = method_open_on(self->ops, &build->config, &build->targets, &build->method);
	if (!err && build->method->fd >= 0)
		err = engine_wake_on(self->observer.engine, build->method->fd);
	if (err)
		return err;
	make_room(self, build);
	*vec_push(&self->list) = take_ptr(build);
	return 1;
}

/* A build that cannot be probed has been logged, and is tried again when it changes. */
static int follow(struct builds *self)
{
	__u64 stamp = files_call(newest(self), change_stamp);
	__u64 now_ns = clock_now_ns();
	int err;

	if (stamp != self->stamp)
		self->stamp_ns = now_ns;
	self->stamp = stamp;
	if (!stamp || stamp == self->tried_stamp || now_ns < self->stamp_ns + SETTLE_NS)
		return 0;
	self->tried_stamp = stamp;
	err = add_build(self);
	if (err <= 0)
		return err;
	/* A writer who has only opened the file leaves it with the stamp that it has now. */
	self->stamp = self->tried_stamp = 0;
	err = method_call(newest(self)->method, start);
	if (!err)
		log_warn("the new build is probed");
	return err;
}

static int builds_service(struct observer *observer)
{
	struct builds *self = (struct builds *)observer;
	int err = 0;

	vec_for(build, &self->list)
		err = method_call((*build)->method, service) ?: err;
	return (self->ops->files ? follow(self) : 0) ?: err;
}

/* A build's notes are about it alone, so they go to its own series. */
static int read_build(struct build *build, struct snapshot *snapshot)
{
	AUTO(snapshot_clear) struct snapshot own = { .elapsed_ns = snapshot->elapsed_ns };
	int err = method_call(build->method, read, &own);
	__u64 runs = 0;

	vec_for(series, &own.series) {
		runs += series->run_cnt;
		notes_merge(&series->notes, &own.notes);
		*vec_push(&snapshot->series) = *series;
		*series = (struct series){};
	}
	snapshot->budget.limit = fmax(snapshot->budget.limit, own.budget.limit);
	snapshot->budget.used += own.budget.used;
	if (runs > build->runs)
		build->ran_ns = clock_now_ns();
	build->runs = runs;
	build->has_left = build->is_leaving && !err;
	return err;
}

static int builds_read(struct observer *observer, struct snapshot *snapshot)
{
	struct builds *self = (struct builds *)observer;
	size_t kept = 0;
	int err = 0;

	vec_for(build, &self->list) {
		if ((*build)->has_left) {
			build_free(*build);
			continue;
		}
		err = err ?: read_build(*build, snapshot);
		self->list.items[kept++] = *build;
	}
	self->list.count = kept;
	return err;
}

static int builds_start(struct observer *observer)
{
	return method_call(newest((struct builds *)observer)->method, start);
}

static void builds_clear(struct observer *observer)
{
	struct builds *self = (struct builds *)observer;

	vec_for(build, &self->list)
		build_free(*build);
	vec_free(&self->list);
}

int builds_open(struct engine *engine)
{
	static const struct observer_ops ops = {
		.size = sizeof(struct builds),
		.start = builds_start,
		.service = builds_service,
		.read = builds_read,
		.clear = builds_clear,
	};
	struct builds *self = engine_observe(engine, &ops);
	struct target_query query;
	int err;

	self->ops = method_for(&func_kind, engine->args->func_method);
	method_config_init(&self->config, engine->args, NULL);
	self->config.method = engine->args->func_method;
	self->config.budget = engine->config.budget;
	query = engine_query(engine, self->ops, &self->config);
	self->query = func_query_of(&query);
	err = add_build(self);
	return err < 0 ? err : 0;
}
