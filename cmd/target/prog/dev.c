// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/dev.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

/* Attach types that older headers lack. */
enum {
	ATTACH_TCX_INGRESS = 46,
	ATTACH_TCX_EGRESS = 47,
	ATTACH_NETKIT_PRIMARY = 54,
	ATTACH_NETKIT_PEER = 55,
};

#define PROGS_ON_A_HOOK 64
#define REPLY_BYTES 32768

static void add_id(struct prog_ids *ids, __u32 id)
{
	if (id)
		*vec_push(ids) = id;
}

static int add_xdp(unsigned int ifindex, struct prog_ids *ids)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, found);
	int err = bpf_xdp_query((int)ifindex, 0, &found);

	add_id(ids, found.drv_prog_id);
	add_id(ids, found.skb_prog_id);
	add_id(ids, found.hw_prog_id);
	return err;
}

static int add_tcx(unsigned int ifindex, struct prog_ids *ids)
{
	static const int hooks[] = { ATTACH_TCX_INGRESS, ATTACH_TCX_EGRESS, ATTACH_NETKIT_PRIMARY,
				     ATTACH_NETKIT_PEER };

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		__u32 found[PROGS_ON_A_HOOK];
		__u32 count = ARRAY_SIZE(found);
		int err = bpf_prog_query((int)ifindex, hooks[i], 0, NULL, found, &count);

		/* Any other error says that this kernel or interface has no such hook. */
		if (err == -EPERM)
			return err;
		while (!err && count)
			add_id(ids, found[--count]);
	}
	return 0;
}

static struct rtattr *find_attribute(struct rtattr *attribute, long size, int type)
{
	for (; RTA_OK(attribute, size); attribute = RTA_NEXT(attribute, size)) {
		if ((attribute->rta_type & NLA_TYPE_MASK) == type)
			return attribute;
	}
	return NULL;
}

static __u32 filter_prog_id(struct nlmsghdr *message)
{
	struct rtattr *first = TCA_RTA(NLMSG_DATA(message));
	struct rtattr *kind = find_attribute(first, (long)TCA_PAYLOAD(message), TCA_KIND);
	struct rtattr *options = find_attribute(first, (long)TCA_PAYLOAD(message), TCA_OPTIONS);
	struct rtattr *id;

	if (!kind || !options || strcmp(RTA_DATA(kind), "bpf") != 0)
		return 0;
	id = find_attribute(RTA_DATA(options), (long)RTA_PAYLOAD(options), TCA_BPF_ID);
	return id ? *(__u32 *)RTA_DATA(id) : 0;
}

static int add_filters(unsigned int ifindex, __u32 parent, struct prog_ids *ids)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	AUTO_FREE void *reply = xcalloc(1, REPLY_BYTES);
	struct {
		struct nlmsghdr header;
		struct tcmsg body;
	} request = {
		.header = { .nlmsg_len = sizeof(request),
			    .nlmsg_type = RTM_GETTFILTER,
			    .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		.body = { .tcm_ifindex = (int)ifindex, .tcm_parent = parent },
	};

	if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0)
		return -errno;
	for (;;) {
		ssize_t size = recv(fd, reply, REPLY_BYTES, 0);

		if (size <= 0)
			return size ? -errno : -EIO;
		for (struct nlmsghdr *message = reply; NLMSG_OK(message, size);
		     message = NLMSG_NEXT(message, size)) {
			/* The error is that of a kernel without traffic control. */
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return 0;
			add_id(ids, filter_prog_id(message));
		}
	}
}

int prog_dev_ids(struct prog_survey *survey, unsigned int ifindex, struct prog_ids *ids)
{
	static const __u32 parents[] = { TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
					 TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), TC_H_UNSPEC };
	int err = add_xdp(ifindex, ids) ?: add_tcx(ifindex, ids);

	for (size_t i = 0; !err && i < ARRAY_SIZE(parents); i++)
		err = add_filters(ifindex, parents[i], ids);
	prog_ids_sort(ids);
	vec_for(link, prog_survey_links(survey)) {
		if (link->replaces && prog_ids_have(ids, link->target_id)) {
			add_id(ids, link->prog_id);
			prog_ids_sort(ids);
		}
	}
	return err;
}
