/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A pcapng file describes each interface that it was captured on, and libpcap refuses one whose
 * interfaces differ, as those of a merged capture do.
 */
#pragma once

#include <linux/types.h>

#include "base/vec.h"
#include "host/input.h"

/* The LINKTYPE_ number of each packet. */
struct link_types {
	__u16 *items;
	size_t count;
	size_t room;
};

/*
 * If the interfaces differ, makes them all Ethernet with no snap length, and lists what the packets
 * really are. Otherwise the file stays as it is, and the list empty.
 */
void pcapng_make_uniform(struct bytes *file, struct link_types *types);
