// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/processes.h"

#include <stdint.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"

/* A thread can rename itself. */
#define NAME_LIFE_NS (100 * NS_PER_MS)
#define MAX_KNOWN_THREADS 4096

/* 0 for bpfprof's own pid namespace, and for a process that is gone. */
static ino_t namespace_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/pid", pid);
	struct stat own, other;

	if (stat("/proc/self/ns/pid", &own) || stat(path, &other) || own.st_ino == other.st_ino)
		return 0;
	return other.st_ino;
}

static pid_t find_nested_thread(pid_t pid, __u32 own_tid)
{
	struct pids threads = {};
	pid_t found = 0;

	process_list_threads(pid, &threads);
	vec_for(tid, &threads) {
		if (!found && (__u32)process_own_id(*tid) == own_tid)
			found = *tid;
	}
	vec_free(&threads);
	return found;
}

/* The process of a thread that runs in the root's namespace, or 0. */
static pid_t find_process(const struct hooked_list *processes, __u32 own_tid)
{
	struct pids all = {};
	pid_t found = 0;

	if (!processes->root_namespace || !own_tid)
		return own_tid ? (pid_t)process_read_number((pid_t)own_tid, "Tgid") : 0;
	processes_list_family(0, &all);
	vec_for(pid, &all) {
		if (!found && namespace_of(*pid) == processes->root_namespace &&
		    find_nested_thread(*pid, own_tid))
			found = *pid;
	}
	vec_free(&all);
	return found;
}

/* A process without an identity was forked during the run. */
static bool is_older_than_run(pid_t pid)
{
	struct process other = { .start_ticks = UINT64_MAX };
	struct process own;

	process_read(pid, &other);
	return process_read(getpid(), &own) && other.start_ticks < own.start_ticks;
}

static bool has_other_namespace(const struct hooked_list *processes)
{
	struct pids family = {};
	bool found = false;

	processes_list_family(processes->root, &family);
	vec_for(pid, &family)
		found |= (namespace_of(*pid) ?: processes->root_namespace) !=
			 processes->root_namespace;
	vec_free(&family);
	return found;
}

void hooked_open(struct hooked_list *processes, const struct hook_memory *memory, pid_t root)
{
	*processes = (struct hooked_list){ memory, root, .root_namespace = namespace_of(root) };
	processes->of_chunk =
		xcalloc(memory->hook->settings.chunk_count, sizeof(*processes->of_chunk));
	process_name(root, processes->root_comm);
}

static struct hooked_process *hooked_for(struct hooked_list *processes, __u32 given_pid,
					 __u32 first_tid)
{
	size_t place = vec_lower_bound(known, &processes->list,
				       (COMPARE((*known)->given_pid, given_pid)
						?: COMPARE((*known)->first_tid, first_tid)) < 0);
	struct hooked_process **at =
		place < processes->list.count ? &processes->list.items[place] : NULL;

	if (at && (*at)->given_pid == given_pid && (*at)->first_tid == first_tid)
		return *at;
	vec_push(&processes->list);
	at = &processes->list.items[place];
	memmove(at + 1, at, (processes->list.count - 1 - place) * sizeof(*at));
	*at = xcalloc(1, sizeof(**at));
	**at = (struct hooked_process){ given_pid, first_tid, .pid = (pid_t)given_pid };
	(*at)->is_nested = processes->root_namespace;
	/* A child has its parent's name until it runs another program. */
	memcpy((*at)->comm, processes->root_comm, sizeof(processes->root_comm));
	return *at;
}

static void adopt(struct hooked_list *processes, __u32 chunk)
{
	struct chunk_owner given = *hook_memory_owner(processes->memory, chunk);
	struct hooked_process *process =
		hooked_for(processes, given.pid, given.pid ? 0 : given.tids[0]);

	given.comm[sizeof(given.comm) - 1] = '\0';
	if (*given.comm && strcmp(given.comm, process->given_comm) != 0) {
		memcpy(process->given_comm, given.comm, sizeof(given.comm));
		memcpy(process->comm, given.comm, sizeof(given.comm));
	}
	if (given.pid) {
		process->own_pid = given.own_pid;
		process->is_nested = given.own_pid != given.pid;
	} else if (!process->is_foreign &&
		   (!process->chunks.count || given.tids[1] != given.tids[0])) {
		process->pid = find_process(processes, given.tids[1]) ?: process->pid;
		if (is_older_than_run(process->pid)) {
			process->pid = 0;
			process->is_nested = process->is_foreign = processes->has_foreign = true;
		}
	}
	/* A new process has one thread, which nearly always makes its first call. */
	if (!process->pid && !process->is_nested && !processes->has_foreign)
		process->pid = (pid_t)process->first_tid;
	vec_push(&process->chunks)->index = chunk;
	processes->of_chunk[chunk] = process;
}

void hooked_update(struct hooked_list *processes)
{
	const struct hook_memory *memory = processes->memory;
	__u32 next = __atomic_load_n(&memory->shared->next_chunk, __ATOMIC_RELAXED);

	processes->chunks_seen =
		MAX(processes->chunks_seen, MIN(next, memory->hook->settings.chunk_count));
	for (__u32 chunk = 0; chunk < processes->chunks_seen; chunk++) {
		if (!processes->of_chunk[chunk] &&
		    __atomic_load_n(&hook_memory_owner(memory, chunk)->state, __ATOMIC_ACQUIRE) ==
			    CHUNK_OWNED)
			adopt(processes, chunk);
	}
}

void hooked_find_ended(struct hooked_list *processes)
{
	int may_be_misread = -1;

	hooked_update(processes);
	vec_for(item, &processes->list) {
		struct hooked_process *process = *item;
		char comm[PROCESS_NAME_SIZE] = "";
		struct process status;

		if (process->has_ended || process->is_foreign)
			continue;
		if (process->pid)
			process_name(process->pid, comm);
		if (*comm)
			memcpy(process->comm, comm, sizeof(comm));
		process->has_ended = process->pid ? !process_read(process->pid, &status) ||
							    process_has_ended(&status)
						  : process->first_tid != 0;
		if (!process->has_ended || process->given_pid)
			continue;
		/* Its id may be one of a namespace in which it still runs, and writes. */
		if (may_be_misread < 0)
			may_be_misread = has_other_namespace(processes);
		process->has_ended = !may_be_misread;
	}
	hooked_update(processes);
}

static void hooked_free(struct hooked_process *process)
{
	vec_free(&process->chunks);
	vec_free(&process->threads);
	free(process);
}

static void release(struct hooked_list *processes, __u32 chunk)
{
	const struct hook_memory *memory = processes->memory;
	struct chunk_owner *given = hook_memory_owner(memory, chunk);
	__u32 next = __atomic_load_n(&memory->shared->next_chunk, __ATOMIC_RELAXED);

	memset(hook_memory_at(memory, hook_memory_chunk_at(memory, chunk)), 0, CHUNK_BYTES);
	given->cells = 0;
	processes->of_chunk[chunk] = NULL;
	__atomic_store_n(&given->state, CHUNK_FREE, __ATOMIC_RELEASE);
	if (chunk >= next)
		return;
	next = __atomic_exchange_n(&memory->shared->next_chunk, chunk, __ATOMIC_RELAXED);
	processes->chunks_seen =
		MAX(processes->chunks_seen, MIN(next, memory->hook->settings.chunk_count));
}

void hooked_drop_retired(struct hooked_list *processes)
{
	size_t kept = 0;

	vec_for(process, &processes->list) {
		if (!(*process)->is_retired) {
			processes->list.items[kept++] = *process;
			continue;
		}
		vec_for(chunk, &(*process)->chunks)
			release(processes, chunk->index);
		hooked_free(*process);
	}
	processes->list.count = kept;
}

static struct known_thread *add_thread(struct hooked_process *process, __u32 own_tid, size_t place)
{
	struct known_thread *thread;

	if (process->threads.count == MAX_KNOWN_THREADS)
		process->threads.count = place = 0;
	vec_push(&process->threads);
	thread = &process->threads.items[place];
	memmove(thread + 1, thread, (process->threads.count - 1 - place) * sizeof(*thread));
	*thread = (struct known_thread){ .own_tid = own_tid };
	/* libc has no id for its first thread until it has set itself up. */
	thread->tid = !own_tid || own_tid == process->own_pid ? process->pid
		      : process->is_nested ? find_nested_thread(process->pid, own_tid)
					   : (pid_t)own_tid;
	memcpy(thread->comm, process->comm, sizeof(thread->comm));
	return thread;
}

const struct known_thread *hooked_thread(struct hooked_process *process, __u32 own_tid,
					 __u64 now_ns)
{
	size_t place = vec_lower_bound(known, &process->threads, known->own_tid < own_tid);
	struct known_thread *thread =
		place < process->threads.count && process->threads.items[place].own_tid == own_tid
			? &process->threads.items[place]
			: add_thread(process, own_tid, place);
	char comm[PROCESS_NAME_SIZE];

	if (!thread->tid || now_ns < thread->named_ns + NAME_LIFE_NS)
		return thread;
	thread->named_ns = now_ns;
	process_name(thread->tid, comm);
	if (*comm)
		memcpy(thread->comm, comm, sizeof(comm));
	return thread;
}

void hooked_clear(struct hooked_list *processes)
{
	vec_for(process, &processes->list)
		hooked_free(*process);
	vec_free(&processes->list);
	free(take_ptr(processes->of_chunk));
}
