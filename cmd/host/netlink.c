// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/netlink.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/mem.h"

#define REPLY_BYTES 32768
/* Interfaces that come and go without a pause could interrupt every dump. */
#define MAX_TRIES 10

/* Appends the replies up to the last. -EINTR if the kernel's list has changed meanwhile. */
static int receive(int fd, FILE *replies)
{
	AUTO_FREE void *buffer = xcalloc(1, REPLY_BYTES);

	for (;;) {
		ssize_t left = recv(fd, buffer, REPLY_BYTES, MSG_TRUNC);

		if (left <= 0 || left > REPLY_BYTES)
			return left < 0 ? -errno : -EMSGSIZE;
		for (struct nlmsghdr *message = buffer; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			if (message->nlmsg_flags & NLM_F_DUMP_INTR)
				return -EINTR;
			/* Both begin with 0 or a negative errno. */
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return *(const int *)NLMSG_DATA(message);
			fwrite(message, 1, NLMSG_ALIGN(message->nlmsg_len), replies);
		}
	}
}

/* Nothing is visited unless the dump is whole. */
static int try_dump(int type, const void *body, size_t size, netlink_visitor *visit, void *context)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct nlmsghdr header = { NLMSG_LENGTH(size), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 };
	struct iovec request[] = { { &header, sizeof(header) }, { (void *)body, size } };
	AUTO_FREE char *bytes = NULL;
	size_t left = 0;
	FILE *replies;
	int err;

	if (fd < 0 || writev(fd, request, ARRAY_SIZE(request)) < 0)
		return -errno;
	replies = open_memstream(&bytes, &left);
	if (!replies)
		return -errno;
	err = receive(fd, replies);
	err = fclose(replies) ? -ENOMEM : err;
	for (struct nlmsghdr *message = (void *)bytes; !err && NLMSG_OK(message, left);
	     message = NLMSG_NEXT(message, left))
		visit(context, NLMSG_DATA(message),
		      (struct attributes){ (char *)message + NLMSG_SPACE(size),
					   NLMSG_PAYLOAD(message, size) });
	return err;
}

int netlink_dump(int type, const void *body, size_t size, netlink_visitor *visit, void *context)
{
	int err = -EINTR;

	for (int tries = 0; err == -EINTR && tries < MAX_TRIES; tries++)
		err = try_dump(type, body, size, visit, context);
	return err == -EOPNOTSUPP ? 0 : err;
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
