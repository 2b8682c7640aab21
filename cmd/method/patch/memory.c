// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/log.h"
#include "method/patch/hook_code.h"

/* Only what is touched takes memory. A thread needs about 2 KB for each function that it times. */
#define MIN_SHARED_BYTES (64U << 20)
#define MAX_SHARED_BYTES (1U << 30)
#define SHARED_BYTES_A_FUNC (64U << 10)
/* The hook's fixed tables take 13 MB, and a thread 4 KB and 4 bytes for each function. */
#define MIN_STATE_BYTES (48U << 20)
#define MAX_STATE_BYTES (1U << 30)
#define STATE_BYTES_A_FUNC 2048
/* Pages of this size or less can be given back. */
#define ALIGNMENT (64U << 10)

static void lay_out(struct hook_settings *settings)
{
	__u64 funcs = settings->func_count;
	__u32 size = MIN_SHARED_BYTES;
	__u32 record_bytes;
	__u32 rest;

	settings->cell_size = settings->flags & (HOOK_TIMES | HOOK_BY_RET | HOOK_BY_ARG |
						 HOOK_BY_CALLER | HOOK_TREE)
				      ? sizeof(struct hook_cell)
				      : SHORT_CELL_BYTES;
	record_bytes = settings->record_count * settings->record_size;
	while (size < MAX_SHARED_BYTES && size < MAX(funcs * SHARED_BYTES_A_FUNC, 2 * record_bytes))
		size *= 2;
	settings->shared_size = size;
	settings->state_size = MIN(MIN_STATE_BYTES + roundup(funcs * STATE_BYTES_A_FUNC, ALIGNMENT),
				   MAX_STATE_BYTES);
	settings->records_at =
		roundup(sizeof(struct hook_shared) + funcs * sizeof(struct hook_func), ALIGNMENT);
	settings->owners_at = settings->records_at + record_bytes;
	rest = size - settings->owners_at - ALIGNMENT;
	settings->chunk_count = rest / (CHUNK_BYTES + sizeof(struct chunk_owner));
	settings->chunks_at =
		roundup(settings->owners_at + settings->chunk_count * sizeof(struct chunk_owner),
			ALIGNMENT);
}

int hook_memory_open(struct hook_memory *memory, struct hook_settings settings)
{
	void *shared;

	lay_out(&settings);
	memory->hook = xmemdup(hook_code, hook_code_size);
	memory->hook->settings = settings;
	memory->fd = memfd_create("bpfprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* A process that shortened the file would end the others, and bpfprof, with SIGBUS. */
	if (memory->fd < 0 || ftruncate(memory->fd, settings.shared_size) ||
	    fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
	    (shared = mmap(NULL, settings.shared_size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_NORESERVE, memory->fd, 0)) == MAP_FAILED)
		return log_err(
			-errno,
			"cannot make %u MB of shared memory for the patches: %m; raise ulimit -v and -f, or use 'method uprobe'",
			settings.shared_size >> 20);
	memory->shared = shared;
	return 0;
}

void hook_memory_clear(struct hook_memory *memory)
{
	if (memory->shared)
		munmap(memory->shared, memory->hook->settings.shared_size);
	if (memory->hook)
		fd_close(&memory->fd);
	free(memory->hook);
	*memory = (struct hook_memory){};
}

__u32 hook_memory_cell_count(const struct hook_memory *memory, __u32 chunk)
{
	__u32 count = __atomic_load_n(&hook_memory_owner(memory, chunk)->cells, __ATOMIC_ACQUIRE);

	return MIN(count, CHUNK_BYTES / memory->hook->settings.cell_size);
}

bool hook_memory_cell(const struct hook_memory *memory, __u32 offset, struct hook_cell *cell)
{
	const struct hook_settings *settings = &memory->hook->settings;
	const __u64 *words = hook_memory_at(memory, offset);

	/* From the end, so that a call that is in the sums is in `runs` too. */
	*cell = (struct hook_cell){};
	for (size_t i = settings->cell_size / sizeof(*words); i--;) {
		__u64 word = __atomic_load_n(&words[i], __ATOMIC_ACQUIRE);

		memcpy((char *)cell + i * sizeof(word), &word, sizeof(word));
	}
	return cell->func < settings->func_count && cell->kind < CELL_KINDS;
}
