// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/describe.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/param.h>

#include "target/prog/slots.h"

#define PROG_TYPE_NETFILTER 32

/* The parts of a program's information whose size varies. What the kernel hides stays zero. */
struct tables {
	struct bpf_func_info *funcs;
	__u64 *addresses;
	__u32 *lengths;
	__u32 *maps;
	struct bpf_insn *insns;
	size_t func_count;
	size_t map_count;
	size_t insn_count;
};

const char *prog_type_name(enum bpf_prog_type type)
{
	return libbpf_bpf_prog_type_str(type)
		       ?: ((int)type == PROG_TYPE_NETFILTER ? "netfilter" : "unknown");
}

static int query(int fd, struct bpf_prog_info *info)
{
	__u32 size = sizeof(*info);

	return bpf_obj_get_info_by_fd(fd, info, &size);
}

int prog_read_info(int fd, struct bpf_prog_info *info)
{
	memset(info, 0, sizeof(*info));
	return query(fd, info);
}

int prog_open(const struct prog *prog)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(prog->id);
	struct bpf_prog_info info;

	if (fd != -EPERM || !prog->pin)
		return take_fd(fd);
	fd = bpf_obj_get(prog->pin);
	if (fd >= 0 && (prog_read_info(fd, &info) || info.id != prog->id))
		return -ENOENT;
	return take_fd(fd);
}

const char *prog_func_name(const struct btf *btf, __u32 btf_id)
{
	const struct btf_type *type = btf && btf_id ? btf__type_by_id(btf, btf_id) : NULL;

	return type && btf_is_func(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
}

char *prog_whole_name(struct prog_scan *scan, int fd, const struct bpf_prog_info *info)
{
	size_t length = strlen(info->name);
	struct bpf_func_info entry = {};
	struct bpf_prog_info more = {
		.nr_func_info = 1,
		.func_info_rec_size = sizeof(entry),
		.func_info = (unsigned long)&entry,
	};
	const char *name = NULL;

	if ((!length || length == sizeof(info->name) - 1) && info->nr_func_info &&
	    !query(fd, &more))
		name = prog_func_name(prog_scan_btf(scan, info->btf_id), entry.type_id);
	if (name && !strncmp(name, info->name, length))
		return xstrdup(name);
	return length ? xstrdup(info->name) : xasprintf("prog_%u", info->id);
}

static void tables_clear(struct tables *tables)
{
	free(tables->funcs);
	free(tables->addresses);
	free(tables->lengths);
	free(tables->maps);
	free(tables->insns);
}

static int read_tables(int fd, const struct bpf_prog_info *info, struct tables *tables)
{
	struct bpf_prog_info more = {
		.nr_func_info = info->nr_func_info,
		.func_info_rec_size = sizeof(*tables->funcs),
		.nr_jited_ksyms = info->ifindex ? 0 : info->nr_jited_ksyms,
		.nr_jited_func_lens = info->ifindex ? 0 : info->nr_jited_func_lens,
		.nr_map_ids = info->nr_map_ids,
		.xlated_prog_len = info->xlated_prog_len,
	};
	int err;

	tables->func_count = MAX(MAX(more.nr_func_info, more.nr_jited_ksyms), 1);
	tables->map_count = more.nr_map_ids;
	tables->insn_count = more.xlated_prog_len / sizeof(*tables->insns);
	tables->funcs = xcalloc(tables->func_count, sizeof(*tables->funcs));
	tables->addresses = xcalloc(tables->func_count, sizeof(*tables->addresses));
	tables->lengths = xcalloc(tables->func_count, sizeof(*tables->lengths));
	tables->maps = xcalloc(tables->map_count + 1, sizeof(*tables->maps));
	tables->insns = xcalloc(tables->insn_count + 1, sizeof(*tables->insns));
	more.func_info = (unsigned long)tables->funcs;
	more.jited_ksyms = (unsigned long)tables->addresses;
	more.jited_func_lens = (unsigned long)tables->lengths;
	more.map_ids = (unsigned long)tables->maps;
	more.xlated_prog_insns = (unsigned long)tables->insns;
	err = query(fd, &more);
	if (!more.xlated_prog_insns)
		tables->insn_count = 0;
	return err;
}

static void read_signature(const struct btf *btf, struct prog_func *func)
{
	const struct btf_type *type =
		btf && func->btf_id ? btf__type_by_id(btf, func->btf_id) : NULL;
	const struct btf_type *proto = type ? btf__type_by_id(btf, type->type) : NULL;
	int ret_id = proto ? btf__resolve_type(btf, proto->type) : -1;
	const struct btf_type *ret = ret_id > 0 ? btf__type_by_id(btf, ret_id) : NULL;

	if (!proto)
		return;
	func->arg_count = btf_vlen(proto);
	func->ret_size = ret ? (__u32)MIN(btf__resolve_size(btf, ret_id), 8) : 0;
	if (ret && btf_is_int(ret))
		func->ret_signed = btf_int_encoding(ret) & BTF_INT_SIGNED;
	else
		func->ret_signed = ret && btf_is_any_enum(ret);
}

static void add_funcs(struct prog_scan *scan, const struct tables *tables, struct prog *prog)
{
	const struct btf *btf = prog_scan_btf(scan, prog->btf_id);

	for (size_t i = 0; i < tables->func_count; i++) {
		struct prog_func *func = vec_push(&prog->funcs);

		*func = (struct prog_func){
			.btf_id = tables->funcs[i].type_id,
			.first_insn = tables->funcs[i].insn_off,
			.address = tables->addresses[i],
			.length = tables->lengths[i],
			.arg_count = 1,
			.ret_size = sizeof(int),
			.ret_signed = true,
		};
		func->name = xstrdup(i ? prog_func_name(btf, func->btf_id) : prog->name)
				     ?: xasprintf("%s.sub%zu", prog->name, i);
		read_signature(btf, func);
	}
	/* The kernel takes 32 bits from an entry function, whatever it was declared to return. */
	if (prog->type != BPF_PROG_TYPE_EXT && prog->type != BPF_PROG_TYPE_STRUCT_OPS &&
	    prog->funcs.items->ret_size > sizeof(int))
		prog->funcs.items->ret_size = sizeof(int);
}

static bool is_call(const struct bpf_insn *insn, int kind)
{
	return insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == kind;
}

static size_t func_of_insn(const struct prog *prog, size_t insn, size_t from)
{
	while (from + 1 < prog->funcs.count && prog->funcs.items[from + 1].first_insn &&
	       prog->funcs.items[from + 1].first_insn <= insn)
		from++;
	return from;
}

void prog_mark_tail_calls(struct prog *prog, const struct bpf_insn *insns, size_t count,
			  bool has_array)
{
	bool in_subprog = false;

	for (size_t i = 0, func = 0; i < count; i++) {
		func = func_of_insn(prog, i, func);
		if (!is_call(&insns[i], 0) ||
		    (insns[i].imm ? insns[i].imm != BPF_FUNC_tail_call : !has_array))
			continue;
		prog->funcs.items[func].makes_tail_calls = true;
		in_subprog |= func != 0;
	}
	/* Kernels dump a call's destination in different ways, so any call may lead there. */
	for (size_t i = 0, func = 0; in_subprog && i < count; i++) {
		func = func_of_insn(prog, i, func);
		prog->funcs.items[func].makes_tail_calls |= is_call(&insns[i], BPF_PSEUDO_CALL);
	}
	vec_for(func, &prog->funcs)
		func->makes_tail_calls |= !count && has_array;
}

static bool has_array(const struct tables *tables)
{
	bool hidden = !tables->insn_count;

	for (size_t i = 0; i < tables->insn_count; i++)
		hidden |= is_call(&tables->insns[i], 0) && !tables->insns[i].imm;
	for (size_t i = 0; hidden && i < tables->map_count; i++) {
		if (prog_map_is_array(tables->maps[i]))
			return true;
	}
	return false;
}

static bool may_throw(struct prog_scan *scan, const struct tables *tables)
{
	for (size_t i = 0; i < tables->insn_count; i++) {
		if (is_call(&tables->insns[i], BPF_PSEUDO_KFUNC_CALL) &&
		    prog_scan_may_throw(scan, tables->insns[i].imm))
			return true;
	}
	return !tables->insn_count && prog_scan_may_throw(scan, 0);
}

static enum bpf_prog_type type_of(__u32 id)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	struct bpf_prog_info info;

	return fd < 0 || prog_read_info(fd, &info) ? BPF_PROG_TYPE_UNSPEC : info.type;
}

static void find_replacements(struct prog_scan *scan, struct prog *prog)
{
	vec_for(link, prog_scan_links(scan)) {
		if (link->replaces && link->prog_id == prog->id) {
			prog->replaces = link->target_id;
			prog->extends = type_of(link->target_id);
		}
		if (!link->replaces || link->target_id != prog->id)
			continue;
		vec_for(func, &prog->funcs) {
			if (func->btf_id == link->target_btf_id)
				func->replaced_by = link->prog_id;
		}
	}
}

void prog_format_tag(const struct bpf_prog_info *info, char tag[17])
{
	for (size_t i = 0; i < sizeof(info->tag); i++)
		snprintf(tag + 2 * i, 3, "%02x", info->tag[i]);
}

int prog_describe(struct prog_scan *scan, int fd, struct prog **out)
{
	AUTO(tables_clear) struct tables tables = {};
	struct bpf_prog_info info;
	struct prog *prog;
	int err = prog_read_info(fd, &info) ?: read_tables(fd, &info, &tables);

	if (err)
		return err;
	prog = xcalloc(1, sizeof(*prog));
	*prog = (struct prog){
		.users = 1,
		.id = info.id,
		.type = info.type,
		.name = prog_whole_name(scan, fd, &info),
		.btf_id = info.nr_func_info ? info.btf_id : 0,
		.uid = info.created_by_uid,
		.loaded_ns = info.load_time,
		.xlated_bytes = info.xlated_prog_len,
		.jited = info.jited_prog_len && !info.ifindex,
		.offloaded = info.ifindex != 0,
		.tail_call_target = prog_scan_in_array(scan, info.id),
		.uses_throw = tables.func_count > 1 && may_throw(scan, &tables),
	};
	prog_format_tag(&info, prog->tag);
	add_funcs(scan, &tables, prog);
	prog_mark_tail_calls(prog, tables.insns, tables.insn_count, has_array(&tables));
	find_replacements(scan, prog);
	*out = prog;
	return 0;
}

void prog_release(struct prog *prog)
{
	if (--prog->users)
		return;
	vec_for(func, &prog->funcs)
		free(func->name);
	vec_free(&prog->funcs);
	free(prog->name);
	free(prog->pin);
	attach_info_clear(&prog->attach_info);
	free(prog);
}
