// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/netlink.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/mem.h"

#define REPLY_BYTES 32768

int netlink_dump(int type, const void *body, size_t size, netlink_visitor *visit, void *context)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	AUTO_FREE void *reply = xcalloc(1, REPLY_BYTES);
	struct nlmsghdr header = { NLMSG_LENGTH(size), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 };
	struct iovec request[] = { { &header, sizeof(header) }, { (void *)body, size } };

	if (fd < 0 || writev(fd, request, ARRAY_SIZE(request)) < 0)
		return -errno;
	for (;;) {
		ssize_t left = recv(fd, reply, REPLY_BYTES, 0);

		if (left <= 0)
			return left ? -errno : -EIO;
		for (struct nlmsghdr *message = reply; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return 0;
			visit(context, NLMSG_DATA(message),
			      (struct attributes){ (char *)message + NLMSG_SPACE(size),
						   NLMSG_PAYLOAD(message, size) });
		}
	}
}

struct attributes netlink_find(struct attributes attributes, int type)
{
	long left = (long)attributes.size;

	for (struct rtattr *each = attributes.data; RTA_OK(each, left);
	     each = RTA_NEXT(each, left)) {
		if ((each->rta_type & NLA_TYPE_MASK) == type)
			return (struct attributes){ RTA_DATA(each), RTA_PAYLOAD(each) };
	}
	return (struct attributes){};
}

__u32 netlink_u32(struct attributes attributes, int type)
{
	struct attributes found = netlink_find(attributes, type);

	return found.size >= sizeof(__u32) ? *(const __u32 *)found.data : 0;
}
