// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/chain.h"

#include <bpf/bpf.h>
#include <errno.h>

struct edge {
	__u32 from;
	__u32 to;
};

struct prog_chain {
	VEC(struct edge) edges;
};

static void add_tail_calls(struct prog_chain *chain, const struct prog_slots *slots, __u32 id)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	AUTO(prog_ids_clear) struct prog_ids maps = {};

	prog_read_map_ids(fd, &maps);
	prog_ids_sort(&maps);
	vec_for(slot, slots) {
		bool is_repeat = slot > slots->items && slot->prog_id == slot[-1].prog_id &&
				 slot->map_id == slot[-1].map_id;

		if (slot->in_array && !is_repeat && prog_ids_have(&maps, slot->map_id))
			*vec_push(&chain->edges) = (struct edge){ id, slot->prog_id };
	}
}

struct prog_chain *prog_chain_new(struct prog_scan *scan)
{
	const struct prog_slots *slots = prog_scan_slots(scan);
	struct prog_chain *chain = xcalloc(1, sizeof(*chain));

	for (__u32 id = 0; slots->count && !bpf_prog_get_next_id(id, &id);)
		add_tail_calls(chain, slots, id);
	vec_for(link, prog_scan_links(scan)) {
		if (link->replaces)
			*vec_push(&chain->edges) = (struct edge){ link->target_id, link->prog_id };
	}
	return chain;
}

void prog_chain_free(struct prog_chain *chain)
{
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

void prog_chain_callees(const struct prog_chain *chain, struct prog_ids *ids)
{
	spread(chain, true, ids);
}

int prog_chain_add_callees(struct prog_scan *scan, struct targets *targets)
{
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(scan);
	struct prog_ids listed = {};
	struct prog_ids reached = {};
	int err = 0;

	vec_for(target, targets) {
		if ((*target)->kind->is_program)
			*vec_push(&listed) = *vec_push(&reached) = (*target)->id;
	}
	prog_ids_sort(&listed);
	prog_ids_sort(&reached);
	spread(chain, true, &reached);
	vec_for(id, &reached) {
		if ((!err || err == -ENOENT) && !prog_ids_have(&listed, *id))
			err = prog_add_target(scan, *id, targets);
	}
	vec_free(&listed);
	vec_free(&reached);
	return err == -ENOENT ? 0 : err;
}

void prog_chain_mark_counted(struct target *const *targets, size_t count,
			     const struct prog_ids *measured, bool more_may_come)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = NULL;

	for (size_t i = 0; i < count; i++) {
		struct prog *prog = ((struct prog_detail *)targets[i]->detail)->prog;
		AUTO(prog_ids_clear) struct prog_ids callers = {};
		bool has_beginning = false;

		if (!prog->tail_call_target || !targets[i]->kind->is_program)
			continue;
		chain = chain ?: prog_chain_new(scan);
		prog_chain_callers(chain, prog->id, &callers);
		vec_for(id, &callers) {
			bool begins = !prog_scan_in_array(scan, *id);

			has_beginning |= begins;
			prog->counted_in_caller |= begins && prog_ids_have(measured, *id);
		}
		prog->counted_in_caller |= more_may_come && !has_beginning;
	}
}
