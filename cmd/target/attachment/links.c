// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What links tell about where their programs are attached. */
#include <bpf/bpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "target/attachment/sources.h"

/* UAPI that is newer than the headers of Linux 6.1. */
enum {
	LINK_NETFILTER = 10,
	LINK_TCX,
	LINK_UPROBE_MULTI,
	LINK_NETKIT,
	LINK_SOCKMAP,
};

enum {
	PERF_LINK_UPROBE = 1,
	PERF_LINK_TRACEPOINT = 5,
	PERF_LINK_EVENT,
};

#define MULTI_RETURN 1
#define ATTACH_KPROBE_SESSION 56
#define ATTACH_UPROBE_SESSION 57

/* The kernel's struct bpf_link_info. An older kernel leaves what it does not know as it is. */
struct link_info {
	__u32 type;
	__u32 id;
	__u32 prog_id;
	__u32 padding;
	union {
		struct {
			__u64 name;
			__u32 size;
		} named; /* a raw tracepoint or an iterator */
		struct {
			__u32 attach_type;
			__u32 object;
			__u32 btf_id;
		} tracing;
		struct {
			__u64 id;
			__u32 attach_type;
		} cgroup;
		struct {
			__u32 target; /* an interface, a namespace, a map, or netfilter's family */
			__u32 hook;
		} other;
		struct {
			__u64 addresses;
			__u32 count;
			__u32 flags;
		} kprobes;
		struct {
			__u64 path;
			__u64 offsets;
			__u64 unused[2];
			__u32 path_size;
			__u32 count;
			__u32 flags;
			__u32 pid;
		} uprobes;
		struct {
			__u32 type;
			__u32 padding;
			__u64 name; /* of a sampling event: its config */
			__u32 size; /* of a sampling event: its type */
			__u32 offset;
		} perf;
	};
};

struct link {
	struct prog_scan *scan;
	struct attachments *exact;
	struct attachments *vague;
	int fd;
	struct link_info info;
	char name[PATH_MAX];
	__u64 places[PLACES_OF_A_LINK];
};

/* A list that is longer than its room fails with ENOSPC, and is filled all the same. */
static bool query(const struct link *link, struct link_info *info)
{
	__u32 size = sizeof(*info);

	return !bpf_obj_get_info_by_fd(link->fd, info, &size) || errno == ENOSPC;
}

static struct attachment *add(const struct link *link, struct attachments *list,
			      enum attachment_kind kind, char *where)
{
	struct attachment *added = vec_push(list);

	*added = (struct attachment){ link->info.prog_id, kind, .where = where };
	return added;
}

static void add_named(struct link *link, enum attachment_kind kind)
{
	struct link_info info = { .named = { (uintptr_t)link->name, sizeof(link->name) } };

	add(link, link->exact, kind, query(link, &info) ? xstrdup(link->name) : NULL);
}

static void add_tracing(const struct link *link)
{
	enum attachment_kind kind = AT_FENTRY;
	__u32 type = link->info.tracing.attach_type;
	struct attachment *added;

	if (type == BPF_TRACE_FEXIT || type == BPF_MODIFY_RETURN)
		kind = type == BPF_TRACE_FEXIT ? AT_FEXIT : AT_FMOD_RET;
	else if (type == BPF_LSM_MAC || !type)
		kind = type ? AT_LSM : AT_FREPLACE;
	added = add(link, link->exact, kind, NULL);
	added->object = link->info.tracing.object;
	added->index = link->info.tracing.btf_id;
	added->unusual = kind == AT_FENTRY && type != BPF_TRACE_FENTRY;
}

static char *describe_event(__u32 type, __u64 config)
{
	if (type == PERF_TYPE_SOFTWARE && config == PERF_COUNT_SW_CPU_CLOCK)
		return xstrdup("cpu-clock");
	if (type == PERF_TYPE_HARDWARE && config == PERF_COUNT_HW_CPU_CYCLES)
		return xstrdup("cycles");
	return xasprintf("type %u config 0x%llx", type, config);
}

static bool is_on_pmu(__u32 type)
{
	return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT &&
	       type != PERF_TYPE_BREAKPOINT;
}

static void add_perf(struct link *link)
{
	static const enum attachment_kind kinds[] = { AT_UPROBE, AT_URETPROBE, AT_KPROBE,
						      AT_KRETPROBE, AT_TRACEPOINT };
	struct link_info info = { .perf = { .name = (uintptr_t)link->name,
					    .size = sizeof(link->name) } };
	__u32 type = link->info.perf.type;
	__u32 id = link->info.prog_id;

	if (type == PERF_LINK_EVENT)
		add(link, link->exact, AT_PERF_EVENT,
		    describe_event(link->info.perf.size, link->info.perf.name))
			->on_pmu = is_on_pmu(link->info.perf.size);
	else if (type >= PERF_LINK_UPROBE && type <= PERF_LINK_TRACEPOINT && query(link, &info))
		attachments_add_probe(link->exact, id, kinds[type - PERF_LINK_UPROBE], link->name,
				      type == PERF_LINK_TRACEPOINT ? 0 : info.perf.offset,
				      holders_of_prog(prog_scan_holders(link->scan), id));
	else
		add(link, link->vague, AT_PERF_EVENT, NULL);
}

/*
 * Nothing in a link's information tells a session. But BPF_LINK_CREATE refuses a program of another
 * attach type with EINVAL before it refuses too many places with E2BIG, and either attaches
 * nothing.
 */
static bool is_session(const struct link *link, __u32 attach_type)
{
	AUTO_CLOSE int prog_fd = bpf_prog_get_fd_by_id(link->info.prog_id);
	struct {
		__u32 prog_fd, target_fd, attach_type, flags;
		union {
			struct {
				__u32 flags, count;
				__u64 symbols;
			} kprobes;
			struct {
				__u64 path, offsets, unused[2];
				__u32 count, flags;
			} uprobes;
		};
	} attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_fd = prog_fd;
	attr.attach_type = attach_type;
	if (attach_type == ATTACH_KPROBE_SESSION) {
		attr.kprobes.symbols = (uintptr_t)link->places;
		attr.kprobes.count = UINT32_MAX;
	} else {
		attr.uprobes.path = attr.uprobes.offsets = (uintptr_t)link->places;
		attr.uprobes.count = UINT32_MAX;
	}
	return syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr)) < 0 && errno == E2BIG;
}

static void add_rest(const struct link *link, enum attachment_kind kind, __u32 count)
{
	if (count > PLACES_OF_A_LINK)
		add(link, link->exact, kind, xasprintf("(%u more)", count - PLACES_OF_A_LINK))
			->multi = true;
}

static void add_uprobes(struct link *link)
{
	struct link_info info = { .uprobes = { (uintptr_t)link->name, (uintptr_t)link->places,
					       .path_size = sizeof(link->name),
					       .count = PLACES_OF_A_LINK } };
	enum attachment_kind kind =
		link->info.uprobes.flags & MULTI_RETURN ? AT_URETPROBE : AT_UPROBE;
	__u32 count = link->info.uprobes.count;
	bool session = is_session(link, ATTACH_UPROBE_SESSION);
	pid_t pid;

	if (!count || !query(link, &info)) {
		add(link, link->vague, AT_UPROBE, NULL)->multi = true;
		return;
	}
	pid = (pid_t)info.uprobes.pid
		      ?: holders_of_prog(prog_scan_holders(link->scan), info.prog_id);
	for (__u32 i = 0; i < MIN(count, PLACES_OF_A_LINK); i++) {
		struct attachment *added = attachments_add_probe(link->exact, info.prog_id, kind,
								 link->name, link->places[i], pid);

		added->multi = true;
		added->unusual = session;
		added->pid = (pid_t)info.uprobes.pid;
	}
	add_rest(link, kind, count);
}

static void add_kprobes(struct link *link)
{
	struct link_info info = { .kprobes = { (uintptr_t)link->places, PLACES_OF_A_LINK, 0 } };
	enum attachment_kind kind =
		link->info.kprobes.flags & MULTI_RETURN ? AT_KRETPROBE : AT_KPROBE;
	__u32 count = link->info.kprobes.count;
	bool session = is_session(link, ATTACH_KPROBE_SESSION);

	if (!count || !query(link, &info)) {
		add(link, link->vague, AT_KPROBE, NULL)->unusual = true;
		return;
	}
	for (__u32 i = 0; i < MIN(count, PLACES_OF_A_LINK); i++) {
		struct attachment *added = add(link, link->exact, kind, NULL);

		added->multi = true;
		added->unusual = session;
		added->index = link->places[i];
	}
	add_rest(link, kind, count);
}

static char *describe_netfilter(__u32 family, __u32 hook)
{
	static const char *const hooks[] = { "prerouting", "input", "forward", "output",
					     "postrouting" };

	return xasprintf("%s:%s", family == AF_INET6 ? "ip6" : "ip",
			 hook < ARRAY_SIZE(hooks) ? hooks[hook] : "unknown");
}

/* A link does not tell the interface's namespace. It has no interface once that is gone. */
static void add_interface(const struct link *link, enum attachment_kind kind)
{
	if (link->info.other.target)
		add(link, link->vague, kind, xasprintf("ifindex %u", link->info.other.target));
}

static void add_link(struct link *link)
{
	const struct link_info *info = &link->info;

	switch (info->type) {
	case BPF_LINK_TYPE_RAW_TRACEPOINT:
		return add_named(link, AT_RAW_TRACEPOINT);
	case BPF_LINK_TYPE_ITER:
		return add_named(link, AT_ITER);
	case BPF_LINK_TYPE_TRACING:
		return add_tracing(link);
	case BPF_LINK_TYPE_PERF_EVENT:
		return add_perf(link);
	case BPF_LINK_TYPE_KPROBE_MULTI:
		return add_kprobes(link);
	case LINK_UPROBE_MULTI:
		return add_uprobes(link);
	case BPF_LINK_TYPE_XDP:
		return add_interface(link, AT_XDP);
	case LINK_TCX:
		return add_interface(link, AT_TCX);
	case LINK_NETKIT:
		return add_interface(link, AT_NETKIT);
	case BPF_LINK_TYPE_CGROUP:
		if (info->cgroup.id)
			add(link, link->vague, AT_CGROUP,
			    xasprintf("id %llu:%s", info->cgroup.id,
				      attach_type_name(info->cgroup.attach_type)));
		return;
	case BPF_LINK_TYPE_NETNS:
		add(link, link->exact, AT_NETNS,
		    xasprintf("%u:%s", info->other.target, attach_type_name(info->other.hook)));
		return;
	case LINK_SOCKMAP:
		add(link, link->exact, AT_SOCKMAP,
		    xasprintf("map %u:%s", info->other.target, attach_type_name(info->other.hook)));
		return;
	case LINK_NETFILTER:
		add(link, link->exact, AT_NETFILTER,
		    describe_netfilter(info->other.target, info->other.hook));
		return;
	default:
		add(link, link->vague, AT_LINK, xasprintf("id %u", info->id));
	}
}

void attachments_of_links(struct prog_scan *scan, struct attachments *exact,
			  struct attachments *vague)
{
	struct link link = { .scan = scan, .exact = exact, .vague = vague };

	for (__u32 id = 0; !bpf_link_get_next_id(id, &id);) {
		link.fd = bpf_link_get_fd_by_id(id);
		memset(&link.info, 0, sizeof(link.info));
		link.name[0] = '\0';
		/* The link of a struct_ops map has no program of its own. */
		if (link.fd >= 0 && query(&link, &link.info) && link.info.prog_id)
			add_link(&link);
		fd_close(&link.fd);
	}
}
