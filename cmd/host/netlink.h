/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Listings from rtnetlink, in the calling thread's network namespace. Nothing is logged. */
#pragma once

#include <linux/rtnetlink.h>
#include <stddef.h>

/* Some attributes, one after another. All zeroes is none. */
struct attributes {
	void *data;
	size_t size;
};

/* `body` is the fixed part of a reply, of the same type as that of the request. */
typedef void netlink_visitor(void *context, const void *body, struct attributes attributes);

/* An interrupted dump is repeated. A request that the kernel does not know lists nothing. */
int netlink_dump(int type, const void *body, size_t size, netlink_visitor *visit, void *context);
/* The payload of one attribute, which may be more attributes; none if it is missing. */
struct attributes netlink_find(struct attributes attributes, int type);
/* 0 if it is missing. */
__u32 netlink_u32(struct attributes attributes, int type);
