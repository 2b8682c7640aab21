// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/scan.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/file.h"
#include "target/prog/pins.h"
#include "target/prog/slots.h"

/* How a call of bpf_throw() looks in a dumped program. */
struct throw_call {
	bool exists;
	bool known;
	__s32 distance; /* from __bpf_call_base, where the JIT takes near calls */
	__s32 btf_id; /* where it takes far ones */
};

struct prog_scan {
	bool has_links;
	bool has_slots;
	bool has_throw;
	struct prog_links links;
	struct prog_slots slots;
	struct prog_ids refused;
	struct holders holders;
	struct pins pins;
	struct throw_call throw_call;
	/* The programs of one object have neighbouring ids and share their BTF. */
	struct btf *btf;
	__u32 btf_id;
	struct kernel_btf kernel_btf;
};

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const __u32 *)a, *(const __u32 *)b);
}

void prog_ids_sort(struct prog_ids *ids)
{
	size_t kept = 0;

	vec_sort(ids, compare_ids);
	vec_for(id, ids) {
		if (!kept || ids->items[kept - 1] != *id)
			ids->items[kept++] = *id;
	}
	ids->count = kept;
}

bool prog_ids_have(const struct prog_ids *ids, __u32 id)
{
	return ids->count && bsearch(&id, ids->items, ids->count, sizeof(id), compare_ids);
}

void prog_ids_clear(struct prog_ids *ids)
{
	vec_free(ids);
}

struct prog_scan *prog_scan_new(void)
{
	return xcalloc(1, sizeof(struct prog_scan));
}

void prog_scan_free(struct prog_scan *scan)
{
	vec_free(&scan->links);
	vec_for(slot, &scan->slots)
		free(slot->name);
	vec_free(&scan->slots);
	vec_free(&scan->refused);
	holders_clear(&scan->holders);
	pins_clear(&scan->pins);
	kernel_btf_clear(&scan->kernel_btf);
	btf__free(scan->btf);
	free(scan);
}

struct prog_ids *prog_scan_refused(struct prog_scan *scan)
{
	return &scan->refused;
}

char *prog_scan_describe_refused(const struct prog_scan *scan)
{
	size_t count = scan->refused.count;
	AUTO_FREE char *others = count > 1 ? xasprintf(" and %zu more", count - 1) : NULL;

	if (!count)
		return NULL;
	return xasprintf(
		"a security policy, such as SELinux's, hides program %u%s, left out here; allow bpfprof to open it",
		scan->refused.items[0], others ?: "");
}

void prog_links_add_new(struct prog_links *links, __u32 *latest)
{
	bool settled = true;

	for (__u32 id = *latest; !bpf_link_get_next_id(id, &id);) {
		AUTO_CLOSE int fd = bpf_link_get_fd_by_id(id);
		struct bpf_link_info info = {};
		__u32 size = sizeof(info);

		/* A link has its id before it is attached, and cannot be opened until then. */
		settled &= fd != -EAGAIN;
		*latest = settled ? id : *latest;
		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ||
		    info.type != BPF_LINK_TYPE_TRACING)
			continue;
		*vec_push(links) = (struct prog_link){
			.prog_id = info.prog_id,
			.target_id = info.tracing.target_obj_id,
			.target_btf_id = info.tracing.target_btf_id,
			/* Only an freplace program is loaded without an attach type. */
			.replaces = !info.tracing.attach_type,
		};
	}
}

void prog_links_clear(struct prog_links *links)
{
	vec_free(links);
}

const struct prog_links *prog_scan_links(struct prog_scan *scan)
{
	if (!scan->has_links)
		prog_links_add_new(&scan->links, &(__u32){ 0 });
	scan->has_links = true;
	return &scan->links;
}

static int compare_slot_progs(const void *a, const void *b)
{
	return COMPARE(((const struct prog_slot *)a)->prog_id,
		       ((const struct prog_slot *)b)->prog_id);
}

static int compare_slots(const void *left, const void *right)
{
	const struct prog_slot *a = left;
	const struct prog_slot *b = right;

	return compare_slot_progs(a, b) ?: COMPARE(a->map_id, b->map_id);
}

const struct prog_slots *prog_scan_slots(struct prog_scan *scan)
{
	if (!scan->has_slots) {
		prog_slots_read(&scan->kernel_btf, &scan->slots);
		vec_sort(&scan->slots, compare_slots);
	}
	scan->has_slots = true;
	return &scan->slots;
}

const struct prog_slot *prog_scan_slot_of(struct prog_scan *scan, __u32 id)
{
	const struct prog_slots *slots = prog_scan_slots(scan);

	return vec_find_first(slots, &(struct prog_slot){ .prog_id = id }, compare_slot_progs);
}

bool prog_scan_in_array(struct prog_scan *scan, __u32 id)
{
	const struct prog_slot *slot = prog_scan_slot_of(scan, id);

	return slot && slot->in_array;
}

void prog_read_map_ids(int fd, struct prog_ids *ids)
{
	struct bpf_prog_info info = {};
	AUTO_FREE __u32 *maps = NULL;
	__u32 size = sizeof(info);
	__u32 count;

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) || !info.nr_map_ids)
		return;
	count = info.nr_map_ids;
	maps = xcalloc(count, sizeof(*maps));
	info = (struct bpf_prog_info){ .nr_map_ids = count, .map_ids = (unsigned long)maps };
	if (bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	for (__u32 i = 0; i < MIN(count, info.nr_map_ids); i++)
		*vec_push(ids) = maps[i];
}

struct holders *prog_scan_holders(struct prog_scan *scan)
{
	holders_walk(&scan->holders);
	return &scan->holders;
}

/* Agents such as Cilium pin their programs, and keep only the maps open. */
static pid_t holder_of_maps(struct prog_scan *scan, __u32 id)
{
	const struct prog_slot *slot = prog_scan_slot_of(scan, id);
	pid_t pid = slot ? holders_of_map(&scan->holders, slot->map_id) : 0;
	AUTO_CLOSE int fd = pid ? -1 : bpf_prog_get_fd_by_id(id);
	AUTO(prog_ids_clear) struct prog_ids maps = {};

	prog_read_map_ids(fd, &maps);
	vec_for(map, &maps) {
		pid_t holder = holders_of_map(&scan->holders, *map);

		pid = holder && (!pid || holder < pid) ? holder : pid;
	}
	return pid;
}

static const struct owner *pin_directory(struct prog_scan *scan, __u32 id)
{
	const struct prog_slot *slot = prog_scan_slot_of(scan, id);
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	AUTO(prog_ids_clear) struct prog_ids maps = {};

	prog_read_map_ids(fd, &maps);
	if (slot)
		*vec_push(&maps) = slot->map_id;
	return pins_find(&scan->pins, id, maps.items, maps.count);
}

/* libxdp's dispatcher has no pin, and its runs hold the cost of the programs that extend it. */
static struct owner owner_by_pins(struct prog_scan *scan, __u32 id)
{
	const struct owner *own = pin_directory(scan, id);
	const struct owner *common = NULL;

	if (own)
		return *own;
	vec_for(link, prog_scan_links(scan)) {
		if (!link->replaces || link->target_id != id)
			continue;
		own = pin_directory(scan, link->prog_id);
		if (!own || (common && own != common))
			return (struct owner){};
		common = own;
	}
	return common ? *common : (struct owner){};
}

struct owner prog_scan_owner(struct prog_scan *scan, __u32 id, bool by_pins)
{
	struct owner owner = { .pid = holders_of_prog(&scan->holders, id)
					      ?: holder_of_maps(scan, id) };

	if (owner.pid && file_read_line(owner.comm, sizeof(owner.comm), "/proc/%d/comm", owner.pid))
		owner.pid = 0;
	owner.known = owner.pid;
	return owner.known || !by_pins ? owner : owner_by_pins(scan, id);
}

bool prog_scan_map_is_pinned_as(struct prog_scan *scan, __u32 map_id, const char *name)
{
	return pins_name_map(&scan->pins, map_id, name);
}

const struct btf *prog_scan_kernel_btf(struct prog_scan *scan, __u32 btf_id, __u32 type_id)
{
	return kernel_btf_with_type(&scan->kernel_btf, btf_id, type_id);
}

const struct btf *prog_scan_btf(struct prog_scan *scan, __u32 btf_id)
{
	if (btf_id != scan->btf_id) {
		btf__free(scan->btf);
		scan->btf = btf_id ? btf__load_from_kernel_by_id(btf_id) : NULL;
		scan->btf_id = btf_id;
	}
	return scan->btf;
}

static struct throw_call find_throw(void)
{
	AUTO(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
	struct throw_call call = {};
	bool has_base = false;
	__u64 address = 0;
	__u64 base = 0;
	struct btf *kernel;
	char line[1024];

	while (symbols && !(call.exists && base) && fgets(line, sizeof(line), symbols)) {
		const char *name = strrchr(line, ' ') ?: line;

		if (!strcmp(name, " __bpf_call_base\n")) {
			base = strtoull(line, NULL, 16);
			has_base = true;
		}
		if (!strcmp(name, " bpf_throw\n")) {
			address = strtoull(line, NULL, 16);
			call.exists = true;
		}
	}
	/* A sandbox may put an empty file in place of the list, which then rules nothing out. */
	call.exists |= !has_base;
	if (!address || !base)
		return call;
	kernel = btf__load_vmlinux_btf();
	call.known = kernel != NULL;
	call.distance = (__s32)(address - base);
	call.btf_id = kernel ? btf__find_by_name_kind(kernel, "bpf_throw", BTF_KIND_FUNC) : 0;
	btf__free(kernel);
	return call;
}

bool prog_scan_may_throw(struct prog_scan *scan, __s32 imm)
{
	const struct throw_call *call = &scan->throw_call;

	if (!scan->has_throw)
		scan->throw_call = find_throw();
	scan->has_throw = true;
	return call->exists &&
	       (!call->known || !imm || imm == call->distance || imm == call->btf_id);
}
