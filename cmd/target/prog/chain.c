// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/chain.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

struct edge {
	__u32 from;
	__u32 to;
};

/* A map, with the programs in it if it is a program array. */
struct array {
	__u32 id;
	struct prog_ids progs;
};

struct prog_chain {
	VEC(struct edge) edges;
	VEC(struct array) arrays;
};

static void add_array(struct prog_chain *chain, __u32 id)
{
	AUTO_CLOSE int fd = bpf_map_get_fd_by_id(id);
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);
	struct array *array;

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ||
	    info.type != BPF_MAP_TYPE_PROG_ARRAY)
		return;
	array = vec_push(&chain->arrays);
	array->id = id;
	for (__u32 key = 0, prog_id; key < info.max_entries; key++) {
		if (!bpf_map_lookup_elem(fd, &key, &prog_id))
			*vec_push(&array->progs) = prog_id;
	}
	prog_ids_sort(&array->progs);
}

static void add_tail_calls(struct prog_chain *chain, __u32 id)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	AUTO_FREE __u32 *maps = NULL;
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);
	__u32 count;

	if (fd < 0 || prog_read_info(fd, &info) || !info.nr_map_ids)
		return;
	count = info.nr_map_ids;
	maps = xcalloc(count, sizeof(*maps));
	info = (struct bpf_prog_info){ .nr_map_ids = count, .map_ids = (unsigned long)maps };
	if (bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	for (__u32 i = 0; i < MIN(count, info.nr_map_ids); i++) {
		vec_for(array, &chain->arrays) {
			if (array->id != maps[i])
				continue;
			vec_for(callee, &array->progs)
				*vec_push(&chain->edges) = (struct edge){ id, *callee };
		}
	}
}

struct prog_chain *prog_chain_new(struct prog_survey *survey)
{
	struct prog_chain *chain = xcalloc(1, sizeof(*chain));

	for (__u32 id = 0; !bpf_map_get_next_id(id, &id);)
		add_array(chain, id);
	for (__u32 id = 0; chain->arrays.count && !bpf_prog_get_next_id(id, &id);)
		add_tail_calls(chain, id);
	vec_for(link, prog_survey_links(survey)) {
		if (link->replaces)
			*vec_push(&chain->edges) = (struct edge){ link->target_id, link->prog_id };
	}
	return chain;
}

void prog_chain_free(struct prog_chain *chain)
{
	vec_for(array, &chain->arrays)
		vec_free(&array->progs);
	vec_free(&chain->arrays);
	vec_free(&chain->edges);
	free(chain);
}

/* Adds to sorted `ids` all that they lead to, or all that leads to them. */
static void spread(const struct prog_chain *chain, bool forward, struct prog_ids *ids)
{
	for (size_t known = 0; known < ids->count;) {
		struct prog_ids found = {};

		known = ids->count;
		vec_for(edge, &chain->edges) {
			if (prog_ids_have(ids, forward ? edge->from : edge->to))
				*vec_push(&found) = forward ? edge->to : edge->from;
		}
		vec_for(id, &found)
			*vec_push(ids) = *id;
		prog_ids_sort(ids);
		vec_free(&found);
	}
}

void prog_chain_callers(const struct prog_chain *chain, __u32 id, struct prog_ids *ids)
{
	*vec_push(ids) = id;
	spread(chain, false, ids);
}

int prog_chain_add_callees(struct targets *targets)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(survey);
	struct prog_ids listed = {};
	struct prog_ids reached = {};
	int err = 0;

	vec_for(target, targets) {
		if ((*target)->kind == TARGET_PROG)
			*vec_push(&listed) = *vec_push(&reached) = (*target)->id;
	}
	prog_ids_sort(&listed);
	prog_ids_sort(&reached);
	spread(chain, true, &reached);
	vec_for(id, &reached) {
		if ((!err || err == -ENOENT) && !prog_ids_have(&listed, *id))
			err = prog_add_target(survey, *id, targets);
	}
	vec_free(&listed);
	vec_free(&reached);
	return err == -ENOENT ? 0 : err;
}
