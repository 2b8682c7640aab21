// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The programs on network interfaces. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/if_link.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "host/netlink.h"
#include "target/attachment/sources.h"

/* Attach types that older headers lack. */
enum {
	ATTACH_TCX_INGRESS = 46,
	ATTACH_TCX_EGRESS = 47,
	ATTACH_NETKIT_PRIMARY = 54,
	ATTACH_NETKIT_PEER = 55,
};

struct interface {
	int ifindex;
	char *name;
};

/* How far a walk over interfaces has come. */
struct walk {
	struct attachments *all;
	unsigned int only_ifindex; /* or 0 */
	__u64 netns; /* its inode; 0 for bpfprof's own */
	const char *netns_name;
	VEC(struct interface) interfaces; /* sorted once they are all there */
	int ifindex;
	const char *ifname;
	const char *direction;
	int err;
};

static void add(const struct walk *walk, enum attachment_kind kind, const char *direction, __u32 id)
{
	if (id)
		*vec_push(walk->all) =
			(struct attachment){ id, kind,
					     xasprintf("%s%s%s%s%s", walk->ifname,
						       direction ? ":" : "", direction ?: "",
						       walk->netns ? " in netns " : "",
						       walk->netns ? walk->netns_name : ""),
					     .object = walk->netns, .index = walk->ifindex };
}

static void add_tcx(struct walk *walk)
{
	static const struct {
		unsigned int type;
		enum attachment_kind kind;
		const char *direction;
	} hooks[] = {
		{ ATTACH_TCX_INGRESS, AT_TCX, "ingress" },
		{ ATTACH_TCX_EGRESS, AT_TCX, "egress" },
		{ ATTACH_NETKIT_PRIMARY, AT_NETKIT, "primary" },
		{ ATTACH_NETKIT_PEER, AT_NETKIT, "peer" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		AUTO(prog_ids_clear) struct prog_ids ids = {};

		/* Any other error says that this kernel or interface has no such hook. */
		if (attachments_query(walk->ifindex, hooks[i].type, &ids) == -EPERM)
			walk->err = -EPERM;
		vec_for(id, &ids)
			add(walk, hooks[i].kind, hooks[i].direction, *id);
	}
}

static void visit_filter(void *context, const void *body __attribute__((unused)),
			 struct attributes attributes)
{
	const struct walk *walk = context;
	const char *kind = netlink_find(attributes, TCA_KIND).data;

	if (kind && !strcmp(kind, "bpf"))
		add(walk, AT_TC, walk->direction,
		    netlink_u32(netlink_find(attributes, TCA_OPTIONS), TCA_BPF_ID));
}

static void add_filters(struct walk *walk, __u32 parent, const char *direction)
{
	struct tcmsg request = { .tcm_ifindex = walk->ifindex, .tcm_parent = parent };

	walk->direction = direction;
	walk->err = netlink_dump(RTM_GETTFILTER, &request, sizeof(request), visit_filter, walk)
			    ?: walk->err;
}

static int compare_interfaces(const void *a, const void *b)
{
	return COMPARE(((const struct interface *)a)->ifindex,
		       ((const struct interface *)b)->ifindex);
}

static void visit_qdisc(void *context, const void *body, struct attributes attributes)
{
	const struct tcmsg *qdisc = body;
	const char *kind = netlink_find(attributes, TCA_KIND).data;
	struct walk *walk = context;
	const struct interface *interface = vec_find_first(
		&walk->interfaces, &(struct interface){ .ifindex = qdisc->tcm_ifindex },
		compare_interfaces);

	if (!interface || !kind)
		return;
	walk->ifindex = interface->ifindex;
	walk->ifname = interface->name;
	if (qdisc->tcm_parent != TC_H_INGRESS) {
		if (qdisc->tcm_handle)
			add_filters(walk, qdisc->tcm_handle, "egress");
		return;
	}
	add_filters(walk, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS), "ingress");
	/* The old ingress qdisc gives its filters for either direction. */
	if (!strcmp(kind, "clsact"))
		add_filters(walk, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), "egress");
}

static void visit_interface(void *context, const void *body, struct attributes attributes)
{
	struct attributes xdp = netlink_find(attributes, IFLA_XDP);
	struct walk *walk = context;

	walk->ifindex = ((const struct ifinfomsg *)body)->ifi_index;
	walk->ifname = netlink_find(attributes, IFLA_IFNAME).data;
	if (!walk->ifname || (walk->only_ifindex && walk->ifindex != (int)walk->only_ifindex))
		return;
	*vec_push(&walk->interfaces) = (struct interface){ walk->ifindex, xstrdup(walk->ifname) };
	add(walk, AT_XDP, NULL, netlink_u32(xdp, IFLA_XDP_DRV_PROG_ID));
	add(walk, AT_XDP, NULL, netlink_u32(xdp, IFLA_XDP_SKB_PROG_ID));
	add(walk, AT_XDP, NULL, netlink_u32(xdp, IFLA_XDP_HW_PROG_ID));
	add_tcx(walk);
}

static int walk_namespace(struct walk *walk)
{
	int err = netlink_dump(RTM_GETLINK, &(struct ifinfomsg){}, sizeof(struct ifinfomsg),
			       visit_interface, walk);

	vec_sort(&walk->interfaces, compare_interfaces);
	err = err
		      ?: netlink_dump(RTM_GETQDISC, &(struct tcmsg){}, sizeof(struct tcmsg),
				      visit_qdisc, walk);
	vec_for(interface, &walk->interfaces)
		free(interface->name);
	vec_free(&walk->interfaces);
	return err ?: walk->err;
}

int attachments_of_interface(unsigned int ifindex, struct attachments *all)
{
	return walk_namespace(&(struct walk){ .all = all, .only_ifindex = ifindex });
}

/* What the thread that enters other namespaces works on. */
struct tour {
	struct attachments *all;
	bool complete;
};

static void walk_namespace_at(const char *path, ino_t inode, struct tour *tour)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_FREE char *name = strncmp(path, "/proc/", strlen("/proc/")) != 0
				       ? xstrdup(strrchr(path, '/') + 1)
				       : xasprintf("%llu", (unsigned long long)inode);

	if (fd < 0)
		return;
	/* A name that is left over from a namespace is a plain file. */
	if (setns(fd, CLONE_NEWNET))
		tour->complete &= errno == EINVAL;
	else
		tour->complete &= !walk_namespace(
			&(struct walk){ .all = tour->all, .netns = inode, .netns_name = name });
}

static void *walk_other_namespaces(void *tour)
{
	AUTO(prog_ids_clear) struct prog_ids seen = {};
	glob_t paths = {};

	/* Those that have names come before those that are known only by a process. */
	glob("/proc/self/ns/net", 0, NULL, &paths);
	glob("/run/netns/*", GLOB_APPEND, NULL, &paths);
	glob("/proc/[0-9]*/ns/net", GLOB_APPEND | GLOB_NOSORT, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		struct stat netns;

		if (stat(paths.gl_pathv[i], &netns) || prog_ids_have(&seen, netns.st_ino))
			continue;
		*vec_push(&seen) = netns.st_ino;
		prog_ids_sort(&seen);
		if (i)
			walk_namespace_at(paths.gl_pathv[i], netns.st_ino, tour);
	}
	globfree(&paths);
	return NULL;
}

bool attachments_of_interfaces(struct attachments *all)
{
	struct tour tour = { all, !walk_namespace(&(struct walk){ .all = all }) };
	pthread_t thread;

	/* A thread of its own cannot strand bpfprof in another namespace. */
	if (thread_start(&thread, walk_other_namespaces, &tour))
		return false;
	pthread_join(thread, NULL);
	return tour.complete;
}
