/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Maps in a section called "maps", as Aya, iproute2 and code from before BTF define them. libbpf
 * refuses such an object, so bpfprof creates these maps and puts their descriptors into the code.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/vec.h"
#include "host/input.h"

/* All loaders agree on the first five members. The rest are iproute2's, and Aya has two of them. */
struct legacy_def {
	__u32 type;
	__u32 key_size;
	__u32 value_size;
	__u32 max_entries;
	__u32 flags;
	__u32 id;
	__u32 pinning;
	__u32 inner_id;
};

struct legacy_map {
	char *name;
	size_t section;
	__u64 offset;
	struct legacy_def def;
};

/* An instruction that loads a map. */
struct legacy_use {
	size_t file_offset;
	size_t map;
};

struct legacy_maps {
	VEC(struct legacy_map) maps;
	VEC(struct legacy_use) uses;
};

/* Finds them, and changes the image so that libbpf sees neither them nor their relocations. */
int legacy_maps_extract(struct bytes *image, const char *path, struct legacy_maps *legacy);
/* The index of the map that an outer one names as its inner one, or -1. */
int legacy_maps_find_inner(const struct legacy_maps *legacy, const struct legacy_def *outer);
/* Puts a descriptor for each map into the image's code. */
void legacy_maps_link(const struct legacy_maps *legacy, const int *fds, unsigned char *image);
/* iproute2 puts a program in the section "ID/KEY" into the array with that id. Its index, or -1. */
int legacy_maps_find_slot(const struct legacy_maps *legacy, const struct bpf_program *program,
			  __u32 *key);
void legacy_maps_clear(struct legacy_maps *legacy);
