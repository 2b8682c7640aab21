// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The kernel does not tell which JIT code an instruction became. But the JIT keeps their order, so
 * a function's nth call of some helper is the same one in both.
 */
#include "target/prog/call_sites.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "target/prog/jit.h"
#include "target/prog/map_args.h"
#include "target/prog/slots.h"

static bool starts_at(const struct prog *prog, __u32 func, __u32 slot, __u32 mask)
{
	return func && func < prog->funcs.count &&
	       !((prog->funcs.items[func].first_insn ^ slot) & mask);
}

/*
 * In a dumped call of a subprogram, one of `imm` and `off` has its number and the other the
 * distance, which `off` cuts to 16 bits. Kernels differ in which.
 */
static bool restore_calls(const struct prog *prog, struct prog_code *code)
{
	for (__u32 at = 0; at < code->slots; at++) {
		struct bpf_insn *insn = &code->insns[at];

		if (!insn_names_func(insn) || insn_slots(insn) == 2 ||
		    starts_at(prog, insn->off, at + 1 + insn->imm, ~0U))
			continue;
		if (!starts_at(prog, insn->imm, at + 1 + insn->off, 0xffff))
			return false;
		insn->imm = (int)(prog->funcs.items[insn->imm].first_insn - at - 1);
	}
	return true;
}

/* A call in the instructions, or in the JIT code. */
struct found_call {
	__u64 target;
	__u64 place; /* in the order of the instructions */
};

struct found_calls {
	struct found_call *items;
	size_t count;
	size_t room;
};

static int compare_found(const void *left, const void *right)
{
	const struct found_call *a = left;
	const struct found_call *b = right;

	return COMPARE(a->target, b->target) ?: COMPARE(a->place, b->place);
}

static void find_in_insns(const struct prog_code *code, const struct ksyms *ksyms,
			  struct found_calls *calls)
{
	__u64 base = 0;

	vec_for(symbol, ksyms) {
		if (!base && !strcmp(symbol->name, "__bpf_call_base"))
			base = symbol->address;
	}
	for (__u32 at = 0; at < code->slots; at++) {
		if (insn_calls_kernel(&code->insns[at]))
			*vec_push(calls) = (struct found_call){ base + code->insns[at].imm, at };
	}
	vec_sort(calls, compare_found);
}

/* The functions lie anywhere in memory, so `place` is an index in `found`. */
static void find_in_jit(const struct prog *prog, const struct prog_code *code,
			struct jit_calls *found, struct found_calls *calls)
{
	const __u8 *jit = code->jit;

	vec_for(func, &prog->funcs) {
		jit_find_calls(jit, code->jit_bytes ? func->length : 0, func->address, found);
		jit += func->length;
	}
	vec_for(call, found)
		*vec_push(calls) = (struct found_call){ call->target, call - found->items };
	vec_sort(calls, compare_found);
}

/* How many calls have that target. `first` gets the index of the first. */
static size_t calls_of(const struct found_calls *calls, __u64 target, size_t *first)
{
	*first = vec_lower_bound(call, calls, call->target < target);
	return vec_lower_bound(call, calls, call->target <= target) - *first;
}

/* The kernel keeps 15 bytes of a name. The program's BTF has the rest, if only one map fits. */
static const char *whole_name(const struct btf *btf, const char *name)
{
	int id = btf ? btf__find_by_name_kind(btf, ".maps", BTF_KIND_DATASEC) : -1;
	const struct btf_type *section = id > 0 ? btf__type_by_id(btf, id) : NULL;
	const char *whole = NULL;

	for (size_t i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_type *var =
			btf__type_by_id(btf, btf_var_secinfos(section)[i].type);
		const char *other = btf__name_by_offset(btf, var->name_off);

		if (!strncmp(other, name, BPF_OBJ_NAME_LEN - 1))
			whole = whole ? name : other;
	}
	return whole ?: name;
}

static void name_map(struct call_sites *sites, const struct btf *btf, struct helper_call *call)
{
	struct bpf_map_info info;
	AUTO_CLOSE int fd = call->map > 0 ? prog_open_map(call->map, &info) : -1;
	AUTO_FREE char *numbered = xasprintf("map_%d", call->map);

	if (fd < 0) {
		call->map = call->map == MAP_NONE ? MAP_NONE : MAP_UNKNOWN;
		return;
	}
	call->map_name =
		names_intern(&sites->names, *info.name ? whole_name(btf, info.name) : numbered);
	call->map_type = libbpf_bpf_map_type_str(info.type) ?: "unknown";
}

static int compare_sites(const void *a, const void *b)
{
	return COMPARE(((const struct helper_call *)a)->next,
		       ((const struct helper_call *)b)->next);
}

static void add_sites(const struct prog *prog, const struct prog_code *code,
		      const struct map_args *args, const struct ksyms *ksyms,
		      struct call_sites *sites)
{
	static const struct map_args unknown = { { MAP_UNKNOWN, MAP_UNKNOWN } };
	struct found_calls in_insns = {};
	struct found_calls in_jit = {};
	struct jit_calls found = {};

	find_in_insns(code, ksyms, &in_insns);
	find_in_jit(prog, code, &found, &in_jit);
	vec_for(call, &in_jit) {
		const struct ksym *symbol = ksyms_at(ksyms, call->target);
		const struct map_args *given = &unknown;
		size_t first_insn;
		size_t first;

		if (!symbol || symbol->address != call->target)
			continue;
		if (args && calls_of(&in_jit, call->target, &first) ==
				    calls_of(&in_insns, call->target, &first_insn))
			given = &args[in_insns.items[first_insn + (call - in_jit.items) - first]
					      .place];
		*vec_push(&sites->calls) =
			(struct helper_call){ found.items[call->place].next, symbol->name,
					      .map = map_args_choose(given, symbol->name) };
	}
	vec_sort(&sites->calls, compare_sites);
	vec_free(&in_insns);
	vec_free(&in_jit);
	vec_free(&found);
}

void call_sites_read(const struct prog *prog, const struct ksyms *ksyms, struct call_sites *sites)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_code_clear) struct prog_code code = {};
	AUTO(flow_clear) struct flow flow = {};
	AUTO_FREE struct map_args *args = NULL;

	prog_code_read(prog, &code);
	if (restore_calls(prog, &code) && flow_read(code.insns, code.slots, &flow))
		args = map_args_find(&flow);
	add_sites(prog, &code, args, ksyms, sites);
	vec_for(call, &sites->calls)
		name_map(sites, prog->btf_id ? prog_scan_btf(scan, prog->btf_id) : NULL, call);
}

const struct helper_call *call_sites_find(const struct call_sites *sites, __u64 address)
{
	size_t at = vec_lower_bound(call, &sites->calls, call->next <= address);

	if (at == sites->calls.count || sites->calls.items[at].next != address + 1)
		return NULL;
	return &sites->calls.items[at];
}

void call_sites_clear(struct call_sites *sites)
{
	vec_free(&sites->calls);
	names_clear(&sites->names);
}
