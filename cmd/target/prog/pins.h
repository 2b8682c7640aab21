/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What is pinned in the BPF file systems that bpfprof can see. Nothing is logged. */
#pragma once

#include "target/attach_info.h"

struct pin {
	bool is_map; /* else a program, or a link to it */
	__u32 id;
	size_t directory; /* index in pins.directories */
	char *name; /* of its file */
};

/* All zeroes is one that has not looked yet. */
struct pins {
	bool walked;
	/* The root of each file system and the directories in it, each with all that is below. */
	VEC(struct owner) directories;
	VEC(struct pin) list;
};

/*
 * The directory that has a pin of the program or, failing that, of one of those maps. One that has
 * both comes first, since libxdp pins a loader's program once more. NULL if there is none.
 */
const struct owner *pins_find(struct pins *pins, __u32 prog_id, const __u32 *map_ids, size_t maps);
bool pins_name_map(struct pins *pins, __u32 map_id, const char *name);
void pins_clear(struct pins *pins);
