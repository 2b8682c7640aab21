/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The memory that patched processes share with bpfprof, and the hook that is set up for it. */
#pragma once

#include "base/mem.h"
#include "patch_abi.h"

struct hook_memory {
	struct hook_header *hook; /* all of its code; no process can change these settings */
	int fd;
	struct hook_shared *shared;
};

/* Takes the flags, counts and `record_count` from `settings`, and works out the rest. It logs. */
int hook_memory_open(struct hook_memory *memory, struct hook_settings settings);
/* Also for one that is all zeroes. */
void hook_memory_clear(struct hook_memory *memory);

static inline void *hook_memory_at(const struct hook_memory *memory, __u32 offset)
{
	return (char *)memory->shared + offset;
}

static inline struct chunk_owner *hook_memory_owner(const struct hook_memory *memory, __u32 chunk)
{
	return (struct chunk_owner *)hook_memory_at(memory, memory->hook->settings.owners_at) +
	       chunk;
}

static inline __u32 hook_memory_chunk_at(const struct hook_memory *memory, __u32 chunk)
{
	return memory->hook->settings.chunks_at + chunk * CHUNK_BYTES;
}

/* How many of the chunk's cells are complete. */
__u32 hook_memory_cell_count(const struct hook_memory *memory, __u32 chunk);
/* Copies the cell at that offset. False if it is nonsense. */
bool hook_memory_cell(const struct hook_memory *memory, __u32 offset, struct hook_cell *cell);
