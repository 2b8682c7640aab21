// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/attachment/locate.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "base/file.h"
#include "host/caps.h"
#include "host/cgroups.h"
#include "target/attachment/names.h"
#include "target/attachment/sharers.h"
#include "target/attachment/sources.h"
#include "target/prog/slots.h"

/* The programs of one object share their maps, and are looked at one after another. */
#define REMEMBERED_MAPS 256

struct known_map {
	struct map_size size;
	struct prog_ids inner; /* of a map of maps */
};

struct locator {
	struct prog_scan *scan;
	struct attachments exact; /* by program, and then by hook */
	struct attachments vague;
	bool saw_all_interfaces;
	struct function_names names;
	struct known_map maps[REMEMBERED_MAPS]; /* by the low bits of the id */
};

static bool attaches_to_interfaces(enum bpf_prog_type type)
{
	return type == BPF_PROG_TYPE_XDP || type == BPF_PROG_TYPE_SCHED_CLS;
}

static int compare_attachments(const void *left, const void *right)
{
	const struct attachment *a = left;
	const struct attachment *b = right;

	return attachment_compare_progs(a, b) ?: attachment_compare_hooks(a, b) ?: COMPARE(a->kind, b->kind);
}

/* A link and the perf event under it tell of the same attachment. */
static void drop_repeats(struct attachments *list)
{
	size_t kept = 0;

	vec_sort(list, compare_attachments);
	vec_for(attachment, list) {
		if (kept && !compare_attachments(&list->items[kept - 1], attachment))
			attachment_clear(attachment);
		else
			list->items[kept++] = *attachment;
	}
	list->count = kept;
}

static void gather(struct locator *self, struct target *const *targets, size_t count)
{
	bool interfaces = false;
	__u64 types = 0;

	for (size_t i = 0; i < count; i++) {
		enum bpf_prog_type type = target_prog(targets[i])->type % PROG_TYPE_LIMIT;

		interfaces |= attaches_to_interfaces(type);
		if (!(types >> type & 1))
			attachments_of_cgroups(type, &self->exact);
		types |= 1ULL << type;
	}
	self->saw_all_interfaces = interfaces && attachments_of_interfaces(&self->exact);
	attachments_of_perf_events(self->scan, &self->exact);
	attachments_of_links(self->scan, &self->exact, &self->vague);
	vec_for(slot, prog_scan_slots(self->scan))
		*vec_push(&self->exact) =
			(struct attachment){ slot->prog_id,
					     slot->in_array ? AT_PROG_ARRAY : AT_STRUCT_OPS,
					     xstrdup(slot->name), .object = slot->map_id };
	drop_repeats(&self->exact);
	drop_repeats(&self->vague);
	sharers_count(&self->exact, self->scan);
	vec_sort(&self->exact, compare_attachments);
}

/* Reading symbols is slow, so what an earlier look has named keeps its name. */
static void add_copies(struct locator *self, const struct attachments *from, __u32 id,
		       const struct attachments *earlier, struct attachments *into)
{
	const struct attachment *each = vec_find_first(from, &(struct attachment){ .prog_id = id },
						       attachment_compare_progs);

	for (; each && each < from->items + from->count && each->prog_id == id; each++) {
		const struct attachment *named = vec_find_first(earlier, each, compare_attachments);
		struct attachment *copy = vec_push(into);

		*copy = *each;
		copy->file = xstrdup(each->file);
		copy->where = xstrdup((named ?: each)->where);
		copy->insn = (named ?: each)->insn;
		copy->in_program = (named ?: each)->in_program;
		if (!named)
			attachment_name(&self->names, copy);
	}
}

/* A uprobe's file is out of reach once it is renamed, or its agent is exiting. */
static bool has_lost_its_file(const struct attachment *probe, const struct attachments *earlier)
{
	if (attachment_entry_kind(probe->kind) != AT_UPROBE || probe->object)
		return false;
	/* Those whose file was found come last. */
	for (size_t i = earlier->count; i-- && earlier->items[i].object;) {
		if (earlier->items[i].kind == probe->kind &&
		    earlier->items[i].index == probe->index)
			return true;
	}
	return false;
}

static void drop_lost_files(struct attachments *list, const struct attachments *earlier)
{
	size_t kept = 0;

	vec_for(attachment, list) {
		if (has_lost_its_file(attachment, earlier))
			attachment_clear(attachment);
		else
			list->items[kept++] = *attachment;
	}
	list->count = kept;
}

static void update_attachments(struct locator *self, struct prog *prog, bool accumulate)
{
	AUTO(attachments_clear) struct attachments earlier = prog->attach_info.attachments;
	struct attachments now = {};
	size_t found;

	add_copies(self, &self->exact, prog->id, &earlier, &now);
	if (!now.count && !(accumulate && earlier.count))
		add_copies(self, &self->vague, prog->id, &earlier, &now);
	if (accumulate)
		drop_lost_files(&now, &earlier);
	found = now.count;
	vec_for(attachment, &now) {
		if (attachment_traces_syscalls(attachment))
			prog->attach_info.syscall_sharers = attachment->syscall_sharers;
	}
	vec_for(old, &earlier) {
		const struct attachments fresh = { .items = now.items, .count = found };

		if (!accumulate || vec_find_first(&fresh, old, compare_attachments))
			continue;
		*vec_push(&now) = *old;
		old->where = old->file = NULL;
	}
	vec_sort(&now, compare_attachments);
	prog->attach_info.attachments = now;
}

/* Whether a program for which no attachment was found may have one all the same. */
static bool may_be_hidden(const struct locator *self, const struct prog *prog)
{
	pid_t owner = prog->attach_info.owner.pid;

	if (!caps_have(NEED_SYS_ADMIN))
		return true;
	if (attaches_to_interfaces(prog->type))
		return !self->saw_all_interfaces || !caps_have(NEED_SYS_PTRACE);
	if (attaches_to_cgroups(prog->type))
		return !caps_have(NEED_NET_ADMIN) || !cgroups_are_mounted();
	switch (prog->type) {
	case BPF_PROG_TYPE_KPROBE:
	case BPF_PROG_TYPE_TRACEPOINT:
		return !caps_have(NEED_SYS_PTRACE);
	/* The kernel lists none of the following, unless a link has attached it. */
	case BPF_PROG_TYPE_SOCKET_FILTER:
	case BPF_PROG_TYPE_SK_REUSEPORT:
		return !owner || process_holds(owner, "socket:");
	case BPF_PROG_TYPE_PERF_EVENT:
		return !owner || process_holds(owner, "anon_inode:[perf_event]");
	case BPF_PROG_TYPE_SCHED_ACT:
	case BPF_PROG_TYPE_SK_SKB:
	case BPF_PROG_TYPE_SK_MSG:
	case BPF_PROG_TYPE_LWT_IN ... BPF_PROG_TYPE_LWT_XMIT:
	case BPF_PROG_TYPE_LWT_SEG6LOCAL:
	case BPF_PROG_TYPE_LIRC_MODE2:
	case BPF_PROG_TYPE_FLOW_DISSECTOR:
		return true;
	default:
		return false;
	}
}

/* What the kernel has charged for a program or a map; 0 if unknown. */
static __u64 bytes_of(int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	char text[24];

	return file_read_field(text, sizeof(text), path, "memlock") ? 0 : strtoull(text, NULL, 10);
}

/* A lookup from user space gives the inner map's id. A hash's walk restarts at a deleted key. */
static void read_inner_maps(int fd, const struct bpf_map_info *info, struct prog_ids *ids)
{
	AUTO_FREE void *key = xcalloc(1, info->key_size);

	for (__u32 i = 0, id;
	     i < info->max_entries && !bpf_map_get_next_key(fd, i ? key : NULL, key); i++) {
		if (!bpf_map_lookup_elem(fd, key, &id))
			*vec_push(ids) = id;
	}
}

/* NULL if the map cannot be opened. Valid until the next call. */
static const struct known_map *look_at_map(struct locator *self, __u32 id)
{
	struct known_map *map = &self->maps[id % REMEMBERED_MAPS];
	struct bpf_map_info info;
	AUTO_CLOSE int fd = map->size.id == id ? -1 : prog_open_map(id, &info);

	if (fd < 0)
		return map->size.id == id ? map : NULL;
	map->size = (struct map_size){ id, bytes_of(fd) };
	map->inner.count = 0;
	/* Before Linux 6.4 the kernel reckons by keys and values, and a ring buffer has none. */
	if (info.type == BPF_MAP_TYPE_RINGBUF)
		map->size.bytes = MAX(map->size.bytes, info.max_entries);
	if (info.type == BPF_MAP_TYPE_ARRAY_OF_MAPS || info.type == BPF_MAP_TYPE_HASH_OF_MAPS)
		read_inner_maps(fd, &info, &map->inner);
	return map;
}

static void update_memory(struct locator *self, int fd, struct attach_info *attach_info)
{
	AUTO(prog_ids_clear) struct prog_ids ids = {};
	bool known;

	attach_info->memory_bytes = attach_info->code_bytes = bytes_of(fd);
	attach_info->maps.count = 0;
	known = attach_info->code_bytes;
	prog_read_map_ids(fd, &ids);
	for (size_t i = ids.count; i--;) {
		const struct known_map *map = look_at_map(self, ids.items[i]);

		known &= map != NULL;
		for (size_t inner = 0; map && inner < map->inner.count; inner++)
			*vec_push(&ids) = map->inner.items[inner];
	}
	prog_ids_sort(&ids);
	vec_for(id, &ids) {
		const struct known_map *map = look_at_map(self, *id);

		/* An inner map may have been replaced since. */
		if (!map)
			continue;
		*vec_push(&attach_info->maps) = map->size;
		attach_info->memory_bytes += map->size.bytes;
	}
	if (!known)
		attach_info->memory_bytes = 0;
}

/* A program keeps its owner when that process ends, or its pins go. */
static void update_owner(struct locator *self, struct prog *prog)
{
	struct owner *known = &prog->attach_info.owner;
	struct owner owner = prog_scan_owner(self->scan, prog->id, !known->pid);

	if (!owner_id(&owner))
		return;
	free(known->cgroup);
	*known = owner;
	known->cgroup = owner.pid ? cgroup_of_process(owner.pid) : NULL;
}

void progs_locate(struct prog_scan *scan, struct target *const *targets, size_t count,
		  bool accumulate)
{
	struct locator self = { .scan = scan, .names.scan = scan };

	if (count)
		gather(&self, targets, count);
	for (size_t i = 0; i < count; i++) {
		struct prog *prog = ((struct prog_detail *)targets[i]->detail)->prog;
		bool is_repeat = i && target_prog(targets[i - 1]) == prog;
		AUTO_CLOSE int fd = is_repeat ? -1 : prog_open(prog);

		if (!is_repeat)
			prog->attach_info.syscall_sharers = (struct syscall_sharers){};
		if (fd < 0)
			continue;
		prog->attach_info.located = true;
		update_owner(&self, prog);
		update_attachments(&self, prog, accumulate);
		prog->attach_info.hidden =
			!prog->attach_info.attachments.count && may_be_hidden(&self, prog);
		update_memory(&self, fd, &prog->attach_info);
	}
	attachments_clear(&self.exact);
	attachments_clear(&self.vague);
	function_names_clear(&self.names);
	for (size_t i = 0; i < REMEMBERED_MAPS; i++)
		prog_ids_clear(&self.maps[i].inner);
}
