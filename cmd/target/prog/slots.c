// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/slots.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

int prog_open_map(__u32 id, struct bpf_map_info *info)
{
	AUTO_CLOSE int fd = bpf_map_get_fd_by_id(id);
	__u32 size = sizeof(*info);

	memset(info, 0, sizeof(*info));
	return fd < 0 ? fd : bpf_obj_get_info_by_fd(fd, info, &size) ?: take_fd(fd);
}

bool prog_map_is_array(__u32 map_id)
{
	struct bpf_map_info info;
	AUTO_CLOSE int fd = prog_open_map(map_id, &info);

	return fd >= 0 && info.type == BPF_MAP_TYPE_PROG_ARRAY;
}

static void add_array(int fd, const struct bpf_map_info *info, struct prog_slots *slots)
{
	for (__u32 key = 0, id; key < info->max_entries; key++) {
		if (!bpf_map_lookup_elem(fd, &key, &id))
			*vec_push(slots) = (struct prog_slot){
				id, info->id, true,
				*info->name ? xasprintf("%s[%u]", info->name, key)
					    : xasprintf("map_%u[%u]", info->id, key)
			};
	}
}

/* Older headers have padding where the kernel now puts the id of the module's BTF. */
static __u32 btf_of_struct_ops(const struct bpf_map_info *info)
{
	__u32 id;

	memcpy(&id,
	       (const char *)info + offsetof(struct bpf_map_info, btf_value_type_id) + sizeof(id),
	       sizeof(id));
	return id;
}

/* The value ends in the kernel's structure, with a program's id in place of each pointer. */
static void add_struct_ops(struct kernel_btf *kernel, int fd, const struct bpf_map_info *info,
			   struct prog_slots *slots)
{
	__u32 type_id = info->btf_vmlinux_value_type_id;
	const struct btf *btf = kernel_btf_with_type(kernel, btf_of_struct_ops(info), type_id);
	const struct btf_type *outer = btf ? btf__type_by_id(btf, type_id) : NULL;
	AUTO_FREE char *value = xcalloc(1, info->value_size);
	const struct btf_member *data;
	const struct btf_type *ops;

	if (!outer || !btf_is_struct(outer) || bpf_map_lookup_elem(fd, &(__u32){ 0 }, value))
		return;
	data = btf_members(outer) + btf_vlen(outer) - 1;
	ops = btf__type_by_id(btf, data->type);
	for (__u32 i = 0; btf_is_struct(ops) && i < btf_vlen(ops); i++) {
		const struct btf_member *member = btf_members(ops) + i;
		size_t offset = (data->offset + btf_member_bit_offset(ops, i)) / 8;
		__u64 id = 0;

		if (btf_is_ptr(btf__type_by_id(btf, member->type)) &&
		    offset + sizeof(id) <= info->value_size)
			memcpy(&id, value + offset, sizeof(id));
		if (id)
			*vec_push(slots) = (struct prog_slot){
				id, info->id, false,
				xasprintf("%s.%s", btf__name_by_offset(btf, ops->name_off),
					  btf__name_by_offset(btf, member->name_off))
			};
	}
}

void prog_slots_read(struct kernel_btf *kernel, struct prog_slots *slots)
{
	for (__u32 id = 0; !bpf_map_get_next_id(id, &id);) {
		struct bpf_map_info info;
		AUTO_CLOSE int fd = prog_open_map(id, &info);

		if (info.type == BPF_MAP_TYPE_PROG_ARRAY)
			add_array(fd, &info, slots);
		else if (info.type == BPF_MAP_TYPE_STRUCT_OPS)
			add_struct_ops(kernel, fd, &info, slots);
	}
}
