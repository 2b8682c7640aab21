// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/pcapng.h"

#include <stdint.h>

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
};

/* A block has its type and its length, then its body, and its length again. */
#define BODY_AT 8
#define MIN_BLOCK 12
/* An interface's body has the link type, two spare bytes and the snap length. */
#define INTERFACE_BYTES 8
#define BIG_ENDIAN_MARK 0x1a
#define LINKTYPE_ETHERNET 1

static __u32 number_at(const unsigned char *at, size_t size, bool big_endian)
{
	__u32 number = 0;

	for (size_t i = 0; i < size; i++)
		number = number << 8 | at[big_endian ? i : size - 1 - i];
	return number;
}

void pcapng_make_uniform(struct bytes *file, struct link_types *types)
{
	VEC(unsigned char *) interfaces = {};
	size_t first_of_section = 0;
	bool big_endian = false;
	bool differ = false;

	if (file->size < MIN_BLOCK || number_at(file->data, 4, false) != BLOCK_SECTION)
		return;
	/* What is wrong with a damaged file is left for libpcap to say. */
	for (size_t at = 0, length; file->size - at >= MIN_BLOCK; at += length) {
		unsigned char *body = file->data + at + BODY_AT;
		__u32 type = number_at(file->data + at, 4, big_endian);
		size_t index;

		if (type == BLOCK_SECTION) {
			big_endian = *body == BIG_ENDIAN_MARK;
			first_of_section = interfaces.count;
		}
		length = number_at(file->data + at + 4, 4, big_endian);
		if (length < MIN_BLOCK || length > file->size - at)
			break;
		if (type == BLOCK_INTERFACE && length >= MIN_BLOCK + INTERFACE_BYTES) {
			*vec_push(&interfaces) = body;
			differ |= memcmp(body, interfaces.items[0], INTERFACE_BYTES) != 0;
		}
		if (type != BLOCK_PACKET && type != BLOCK_OLD_PACKET && type != BLOCK_SIMPLE_PACKET)
			continue;
		index = first_of_section +
			(type == BLOCK_SIMPLE_PACKET
				 ? 0
				 : number_at(body, type == BLOCK_PACKET ? 4 : 2, big_endian));
		*vec_push(types) = index < interfaces.count
					   ? number_at(interfaces.items[index], 2, big_endian)
					   : UINT16_MAX;
	}
	for (size_t i = 0; differ && i < interfaces.count; i++) {
		memset(interfaces.items[i], 0, INTERFACE_BYTES);
		interfaces.items[i][big_endian] = LINKTYPE_ETHERNET;
	}
	if (!differ)
		vec_free(types);
	vec_free(&interfaces);
}
