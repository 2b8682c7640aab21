// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/count/code.h"

#include <bpf/bpf.h>

#include "target/prog/kernel_btf.h"
#include "target/prog/describe.h"
#include "target/prog/map_args.h"

struct walk {
	const struct bench_maps *maps;
	struct names *names;
	struct kernel_btf kernel;
	struct code_costs *by_map;
};

/* A module's function has an index of libbpf's in `off`, which tells nothing afterwards. */
static const char *name_of_call(struct walk *walk, const struct bpf_insn *insn)
{
	if (!insn->src_reg)
		return helper_name(insn->imm);
	return insn->off ? NULL
			 : prog_func_name(kernel_btf_with_type(&walk->kernel, 0, 0), insn->imm);
}

static struct code_cost *entry_of_call(struct walk *walk, const struct bpf_insn *insn,
				       const struct map_args *args)
{
	const char *name = name_of_call(walk, insn);
	int fd = map_args_choose(args, insn->src_reg ? NULL : name);
	const struct bench_map *map = NULL;
	struct bpf_map_info info = {};

	if (fd >= 0 && !bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }))
		map = maps_find_id(walk->maps, info.id);
	if (fd != MAP_NONE)
		name = map ? map->name : NULL;
	return code_costs_get(walk->by_map, names_intern(walk->names, name ?: UNKNOWN_MAP),
			      map ? map_type_name(map) : NULL);
}

/* A call is one instruction, so it costs 1 in both metrics. */
static void add_calls(struct walk *walk, const struct counted_prog *prog)
{
	const struct flow *flow = &prog->flow;
	AUTO_FREE struct map_args *args = map_args_find(flow);

	for (__u32 at = 0; at < flow->slots; at += insn_slots(&flow->insns[at])) {
		__u64 calls = prog->totals[flow->block_at[at]];
		struct code_cost *entry;

		if (!calls || !insn_calls_kernel(&flow->insns[at]))
			continue;
		entry = entry_of_call(walk, &flow->insns[at], &args[at]);
		entry->cost = entry->count += (double)calls;
	}
}

static void add_stage(const struct counted_prog *prog, const char *name, enum exact_metric metric,
		      struct code_costs *by_callee)
{
	struct code_cost *stage = code_costs_get(by_callee, name, NULL);

	stage->count += (double)prog->runs;
	vec_for(block, &prog->flow.blocks)
		stage->cost +=
			(double)prog->totals[block - prog->flow.blocks.items] *
			(metric == EXACT_HELPER_CALLS ? block->helper_calls : block->instructions);
}

void code_add(const struct counted *counted, const struct bench_maps *maps, struct names *names,
	      enum exact_metric metric, struct breakdown *where)
{
	struct walk walk = { maps, names, .by_map = &where->code[CODE_MAPS] };

	vec_for(prog, &counted->progs) {
		if (!prog->runs)
			continue;
		add_stage(prog, names_intern(names, bpf_program__name(prog->plain)), metric,
			  &where->code[CODE_CALLEES]);
		add_calls(&walk, prog);
	}
	kernel_btf_clear(&walk.kernel);
	for (struct code_costs *costs = where->code; costs < where->code + CODE_KINDS; costs++) {
		costs->known = true;
		vec_for(entry, costs) {
			entry->cost /= where->runs;
			entry->count /= where->runs;
		}
	}
}
