// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/mapping_watch.h"

#include <sys/mman.h>

#include "perf/ring.h"

#define CPU_BYTES (256 * 1024)
/* A reader may have ended before its record is read, so the latest execs are remembered. */
#define NAMES 256

struct mmap2_record {
	struct perf_event_header header;
	__u32 pid, tid;
	__u64 address, length, offset;
	__u32 major, minor;
	__u64 inode, generation;
	__u32 protection, flags;
	char path[];
};

struct comm_record {
	struct perf_event_header header;
	__u32 pid, tid;
	char name[];
};

struct named {
	pid_t pid;
	char name[PROCESS_NAME_SIZE];
};

/* A loader too maps all of a file read-only at first, and then its code over that. */
struct suspect {
	struct named process;
	pid_t tid;
	const struct binary *binary;
	bool has_moved_on; /* its thread has slept or ended since, so it was not loading */
};

struct mapping_watch {
	const struct uprobes *uprobes;
	struct rings *rings;
	VEC(const struct point_range *) ranges;
	VEC(struct suspect) suspects;
	struct named names[NAMES]; /* by the pid's remainder */
};

struct mapping_watch *mapping_watch_new(const struct uprobes *uprobes)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.mmap = 1,
					.mmap2 = 1,
					.mmap_data = 1,
					.comm = 1,
					.sample_id_all = 1 };
	AUTO_FREE struct mapping_watch *watch = xcalloc(1, sizeof(*watch));

	if (rings_open(attr, CPU_BYTES, &watch->rings))
		return NULL;
	watch->uprobes = uprobes;
	rings_enable(watch->rings, true);
	return take_ptr(watch);
}

void mapping_watch_add(struct mapping_watch *watch, const struct point_range *range)
{
	*vec_push(&watch->ranges) = range;
}

int mapping_watch_fd(const struct mapping_watch *watch)
{
	return watch->rings->epoll_fd;
}

static bool has_probe(const struct mapping_watch *watch, const struct point_range *range,
		      const struct mmap2_record *record)
{
	for (size_t i = range->first; i < range->first + range->count; i++) {
		if (watch->uprobes->layout.offsets.items[i] - record->offset < record->length)
			return true;
	}
	return false;
}

static void on_mapping(struct mapping_watch *watch, const struct point_range *range,
		       const struct mmap2_record *record)
{
	struct suspect fresh = { watch->names[record->pid % NAMES], (pid_t)record->tid,
				 range->binary, false };
	size_t kept = 0;

	if (!(record->protection & PROT_EXEC) &&
	    (record->flags & MAP_SHARED || !has_probe(watch, range, record)))
		return;
	vec_for(suspect, &watch->suspects) {
		if (suspect->process.pid != (pid_t)record->pid || suspect->binary != range->binary)
			watch->suspects.items[kept++] = *suspect;
	}
	watch->suspects.count = kept;
	if (record->protection & PROT_EXEC)
		return;
	if (fresh.process.pid != (pid_t)record->pid) {
		fresh.process.pid = (pid_t)record->pid;
		process_name(fresh.process.pid, fresh.process.name);
	}
	*vec_push(&watch->suspects) = fresh;
}

/* The record's device is not the one that stat() gives on btrfs or an overlay. */
static bool maps_file(const struct mmap2_record *record, const struct binary *binary)
{
	return record->inode == binary->inode && (pid_t)record->pid != getpid() &&
	       !strcmp(basename(record->path), basename(binary->path));
}

static bool visit(void *context, int cpu, const struct ring_sample *sample)
{
	const struct comm_record *comm = (const void *)sample;
	struct mapping_watch *watch = context;

	(void)cpu;
	if (sample->header.type == PERF_RECORD_COMM && comm->pid == comm->tid) {
		struct named *named = &watch->names[comm->pid % NAMES];

		named->pid = (pid_t)comm->pid;
		snprintf(named->name, sizeof(named->name), "%s", comm->name);
	}
	vec_for(range, &watch->ranges) {
		if (sample->header.type == PERF_RECORD_MMAP2 &&
		    maps_file((const void *)sample, (*range)->binary))
			on_mapping(watch, *range, (const void *)sample);
	}
	return true;
}

void mapping_watch_service(struct mapping_watch *watch)
{
	__u64 lost = watch->rings->lost;
	size_t kept = 0;

	rings_drain(watch->rings, visit, watch);
	vec_for(suspect, &watch->suspects) {
		struct process thread;

		suspect->has_moved_on =
			!process_read(suspect->tid, &thread) || strchr("SZX", thread.state);
	}
	rings_drain(watch->rings, visit, watch);
	vec_for(suspect, &watch->suspects) {
		/* The record that would clear it may be among the lost. */
		if (watch->rings->lost != lost)
			break;
		if (!suspect->has_moved_on)
			watch->suspects.items[kept++] = *suspect;
		else
			log_warn(
				"%s (pid %d) has mapped %s to read it, and saw its breakpoints; make any copy again after the run, or profile by 'pid'",
				suspect->process.name, suspect->process.pid, suspect->binary->path);
	}
	watch->suspects.count = kept;
}

void mapping_watch_free(struct mapping_watch *watch)
{
	rings_free(watch->rings);
	vec_free(&watch->ranges);
	vec_free(&watch->suspects);
	free(watch);
}
