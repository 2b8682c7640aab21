// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * libbpf calls the handler of a program's section just before it loads the program, when the code
 * is linked and relocated. The counters go in there, so the maps, the tail calls and `setup` work
 * as they do for the plain program.
 */
#include "bench/count/counted.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "target/prog/prog.h"

static size_t cells_bytes(const struct counted_prog *prog)
{
	return (prog->placement.counters.count + 2) * sizeof(__u64);
}

static int make_cells(struct counted_prog *prog)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	void *cells = MAP_FAILED;

	prog->map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "bpfprof_blocks", sizeof(__u32),
				      cells_bytes(prog), 1, &options);
	if (prog->map_fd >= 0)
		cells = mmap(NULL, cells_bytes(prog), PROT_READ | PROT_WRITE, MAP_SHARED,
			     prog->map_fd, 0);
	if (cells == MAP_FAILED)
		return log_err(-errno,
			       "cannot make a map for the counters: %m; check the free memory");
	prog->cells = cells;
	return 0;
}

/* Where the verifier has dropped a dead function, its list no longer says which figure is whose. */
static __u32 *stack_of_funcs(const struct flow *flow, const struct verified_prog *verified)
{
	__u32 *bytes = xcalloc(flow->funcs.count, sizeof(*bytes));
	__u32 most = 0;

	vec_for(size, &verified->stack_bytes)
		most = MAX(most, *size);
	for (size_t i = 0; i < flow->funcs.count; i++)
		bytes[i] = !i || verified->stack_bytes.count == flow->funcs.count
				   ? verified->stack_bytes.items[i]
				   : most;
	return bytes;
}

static int plan_program(struct counted_prog *prog, const struct verified *verified)
{
	const char *name = bpf_program__name(prog->plain);
	AUTO_FREE __u32 *stack_bytes = NULL;
	__s64 stuck;

	if (!flow_read(bpf_program__insns(prog->plain), bpf_program__insn_cnt(prog->plain),
		       &prog->flow))
		return log_err(
			-EOPNOTSUPP,
			"%s jumps through a table, which cannot be counted; build it with -fno-jump-tables",
			name);
	stack_bytes = stack_of_funcs(&prog->flow, verified_find(verified, prog->part->file, name));
	stuck = placement_find(&prog->flow, stack_bytes, &prog->placement);
	if (stuck >= 0)
		return log_err(
			-ENOSPC,
			"%s uses every register and all of the stack at instruction %lld, which leaves no room for a counter; free 8 bytes of its stack",
			name, stuck);
	prog->counts = xcalloc(placement_count_size(&prog->flow), sizeof(*prog->counts));
	prog->totals = xcalloc(prog->flow.blocks.count, sizeof(*prog->totals));
	prog->func_names = xcalloc(prog->flow.funcs.count, sizeof(*prog->func_names));
	prog->func_names[0] = name;
	return make_cells(prog);
}

int counted_plan(struct counted *counted, const struct object *plain,
		 const struct verified *verified)
{
	struct bpf_program *program;
	int err = 0;

	counted->plain = plain;
	for_each_part(part, plain) {
		bpf_object__for_each_program(program, part->bpf)
		{
			if (bpf_program__fd(program) >= 0)
				*vec_push(&counted->progs) =
					(struct counted_prog){ program, part, .map_fd = -1 };
		}
	}
	vec_for(prog, &counted->progs)
		err = err ?: plan_program(prog, verified);
	return err;
}

/*
 * The kernel needs the functions' records, for callbacks and global functions, but not the lines'.
 */
static void move_records(struct counted *counted, struct counted_prog *prog, const __u32 *moved_to,
			 struct bpf_prog_load_opts *options)
{
	const struct btf *btf = bpf_object__btf(prog->part->bpf);
	size_t size = options->func_info_rec_size;

	options->line_info = NULL;
	options->line_info_cnt = 0;
	if (!options->func_info_cnt)
		return;
	free(counted->func_info);
	options->func_info = counted->func_info =
		xmemdup(options->func_info, options->func_info_cnt * size);
	for (size_t i = 0; i < options->func_info_cnt; i++) {
		struct bpf_func_info *info = (void *)((char *)counted->func_info + i * size);
		const struct flow_block *block =
			&prog->flow.blocks.items[prog->flow.block_at[info->insn_off]];

		prog->func_names[block->func] =
			btf__name_by_offset(btf, btf__type_by_id(btf, info->type_id)->name_off);
		info->insn_off = info->insn_off ? moved_to[info->insn_off] : 0;
	}
}

static int add_counters(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long cookie)
{
	struct counted *counted = (struct counted *)cookie; // NOLINT(performance-no-int-to-ptr)
	/* libbpf loads the programs in the order in which it lists them. */
	struct counted_prog *prog = &counted->progs.items[counted->rewritten];
	AUTO(rewritten_clear) struct rewritten copy = {};

	/* libbpf's own handlers would see to these. */
	if (!strncmp(bpf_program__section_name(program), "xdp.frags", strlen("xdp.frags")))
		options->prog_flags |= BPF_F_XDP_HAS_FRAGS;
	if (bpf_program__type(program) == BPF_PROG_TYPE_SYSCALL)
		options->prog_flags |= BPF_F_SLEEPABLE;
	if (counted->rewritten == counted->progs.count ||
	    strcmp(bpf_program__name(prog->plain), bpf_program__name(program)) != 0 ||
	    bpf_program__insn_cnt(program) != prog->flow.slots)
		return 0;
	counted->jump_too_far =
		!rewrite_program(&prog->flow, &prog->placement, bpf_program__insns(program),
				 counted->part, prog->map_fd, &copy);
	if (counted->jump_too_far)
		return -ERANGE;
	counted->rewritten++;
	memset(prog->cells, 0, cells_bytes(prog));
	move_records(counted, prog, copy.moved_to, options);
	return bpf_program__set_insns(program, copy.insns.items, copy.insns.count);
}

/* Before 1.3, libbpf keeps a pointer to freed memory when its last handler goes. So one stays. */
static void keep_one_handler(void)
{
	static bool registered;

	if (!registered)
		libbpf_register_prog_handler("bpfprof.unused", BPF_PROG_TYPE_UNSPEC, 0, NULL);
	registered = true;
}

/*
 * At level 0, libbpf answers a refusal by verifying again with a full log, which can take seconds.
 */
static int load_once(struct object *object)
{
	struct bpf_program *program;
	int err;

	for_each_part(part, object) {
		bpf_object__for_each_program(program, part->bpf)
			bpf_program__set_log_level(program, LOG_LEVEL_STATISTICS);
	}
	err = object_load_quietly(object);
	if (err)
		return log_err(err, "the kernel refuses it with counters: %s; --debug shows more",
			       strerror(-err));
	return 0;
}

int counted_load(struct counted *counted, struct rewrite_part part, struct object *object)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .cookie = (long)counted,
		    .prog_prepare_load_fn = add_counters);
	VEC(int) handlers = {};
	int err;

	keep_one_handler();
	counted->part = part;
	counted->rewritten = 0;
	counted->jump_too_far = false;
	vec_for(prog, &counted->progs)
		*vec_push(&handlers) = libbpf_register_prog_handler(
			bpf_program__section_name(prog->plain), bpf_program__type(prog->plain),
			bpf_program__expected_attach_type(prog->plain), &options);
	err = object_parse(object) ?: load_once(object);
	vec_for(handler, &handlers)
		libbpf_unregister_prog_handler(*handler);
	vec_free(&handlers);
	if (counted->jump_too_far)
		return log_err(
			-ERANGE,
			"a jump in %s is too long to take counters; Linux 6.6 has longer ones",
			object->target->name);
	if (!err && counted->rewritten != counted->progs.count)
		return log_err(-EOPNOTSUPP,
			       "libbpf loaded %s without its counters; rename its section",
			       object->target->name);
	return err;
}

static bool is_own(const struct pins *pins, __u32 id)
{
	struct bpf_prog_info info;

	vec_for(pin, pins) {
		if (pin->is_prog && !prog_read_info(pin->fd, &info) && info.id == id)
			return true;
	}
	return false;
}

static int check_array(const struct pins *pins, const struct pin *map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);
	__u32 id;

	if (bpf_obj_get_info_by_fd(map->fd, &info, &size) || info.type != BPF_MAP_TYPE_PROG_ARRAY)
		return 0;
	for (__u32 key = 0; key < info.max_entries; key++) {
		if (!bpf_map_lookup_elem(map->fd, &key, &id) && !is_own(pins, id))
			return log_err(
				-EOPNOTSUPP,
				"%s[%u] holds a program from elsewhere, which has no counters; load its object with 'with FILE'",
				map->name, key);
	}
	return 0;
}

int counted_check_callees(const struct object *object)
{
	struct pins pins = {};
	int err = 0;

	object_list_pins(object, &pins);
	vec_for(pin, &pins)
		err = err ?: pin->is_prog ? 0 : check_array(&pins, pin);
	vec_free(&pins);
	return err;
}

static __u64 take_cell(const struct counted_prog *prog, size_t cell)
{
	__u64 sum = prog->cells[cell];

	prog->cells[cell] = 0;
	return sum ? cell_runs(prog->cells[0] + cell * sizeof(__u64), sum) : 0;
}

static void take_program(struct counted_prog *prog, bool kept, __u64 costs[static COUNTED_METRICS])
{
	size_t counters = prog->placement.counters.count;
	__u64 runs;

	/* Each run stores the address anew. */
	if (!prog->cells[0])
		return;
	for (size_t i = 0; i < counters; i++)
		prog->counts[prog->placement.counters.items[i].block] = take_cell(prog, i + 1);
	runs = take_cell(prog, counters + 1);
	prog->runs += kept ? runs : 0;
	prog->cells[0] = 0;
	placement_derive(&prog->placement, &prog->flow, prog->counts);
	for (size_t i = 0; i < prog->flow.blocks.count; i++) {
		costs[EXACT_INSTRUCTIONS] +=
			prog->counts[i] * prog->flow.blocks.items[i].instructions;
		costs[EXACT_HELPER_CALLS] +=
			prog->counts[i] * prog->flow.blocks.items[i].helper_calls;
		prog->totals[i] += kept ? prog->counts[i] : 0;
	}
}

void counted_take(struct counted *counted, bool kept, __u64 costs[static COUNTED_METRICS])
{
	vec_for(prog, &counted->progs)
		take_program(prog, kept, costs);
}

void counted_forget(struct counted *counted)
{
	vec_for(prog, &counted->progs) {
		memset(prog->totals, 0, prog->flow.blocks.count * sizeof(*prog->totals));
		prog->runs = 0;
	}
}

static bool is_chance(const struct bpf_insn *insn)
{
	static const enum bpf_func_id helpers[] = {
		BPF_FUNC_ktime_get_ns,	   BPF_FUNC_ktime_get_boot_ns, BPF_FUNC_ktime_get_coarse_ns,
		BPF_FUNC_ktime_get_tai_ns, BPF_FUNC_jiffies64,	       BPF_FUNC_get_prandom_u32,
		BPF_FUNC_timer_start,
	};

	for (size_t i = 0; insn_calls_kernel(insn) && !insn->src_reg && i < ARRAY_SIZE(helpers);
	     i++) {
		if (insn->imm == (int)helpers[i])
			return true;
	}
	return false;
}

bool counted_met_chance(const struct counted *counted)
{
	vec_for(prog, &counted->progs) {
		for (__u32 at = 0; at < prog->flow.slots; at++) {
			if (prog->totals[prog->flow.block_at[at]] &&
			    is_chance(&prog->flow.insns[at]))
				return true;
		}
	}
	return false;
}

void counted_clear(struct counted *counted)
{
	vec_for(prog, &counted->progs) {
		if (prog->cells)
			munmap(prog->cells, cells_bytes(prog));
		fd_close(&prog->map_fd);
		flow_clear(&prog->flow);
		placement_clear(&prog->placement);
		free(prog->counts);
		free(prog->totals);
		free(prog->func_names);
	}
	vec_free(&counted->progs);
	free(take_ptr(counted->func_info));
}
