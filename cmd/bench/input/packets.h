/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The Ethernet frames that a benchmark feeds to a program. */
#pragma once

#include <linux/if_ether.h>
#include <linux/types.h>

#include "base/note.h"
#include "host/input.h"

#define PACKET_MAX_BYTES 65535
#define PACKETS_MAX 1000000
#define PACKETS_MAX_FILE_BYTES (1U << 30)

struct packet {
	size_t offset; /* in the store */
	__u32 stored;
	__u32 size; /* at least `stored`; the rest is zeros */
};

struct packets {
	VEC(struct packet) list;
	unsigned char *store;
	size_t store_size;
	size_t store_room;
	size_t max_size; /* longer packets are cut; the caller sets it */
	size_t padded;
	size_t cut;
	size_t skipped;
	bool ends_early; /* the capture stops inside a packet */
};

/* Adds the frame made of `head` and `body`, which was `missing` bytes longer on the wire. */
void packets_add(struct packets *packets, const void *head, size_t head_size, const void *body,
		 size_t body_size, size_t missing);
/* Writes the packet's `size` bytes. */
void packets_copy(const struct packets *packets, const struct packet *packet, unsigned char *to);
/* The unicast address that most frames are for. False if none is for one but 00:00:00:00:00:00. */
bool packets_find_host(const struct packets *packets, unsigned char address[static ETH_ALEN]);
/* Says what was padded, cut or left out. */
void packets_add_notes(const struct packets *packets, struct notes *notes);
void packets_clear(struct packets *packets);
