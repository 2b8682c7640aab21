// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/ring.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "perf/counters.h"
#include "host/cpus.h"

/* All buffers of one event together, on a machine with many CPUs. */
#define BUDGET_BYTES (64UL << 20)
#define MIN_BYTES (64UL << 10)
/* The writer reads the tail for every record, so moving it often would cost the target. */
#define RELEASE_BYTES (16UL << 10)
/* PERF_FORMAT_LOST, from Linux 6.0. */
#define FORMAT_LOST (1U << 4)

static size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static void close_all(struct rings *rings)
{
	vec_for(ring, &rings->rings) {
		if (ring->page)
			munmap(ring->page, page_bytes() + ring->size);
		fd_close(&ring->fd);
	}
	vec_free(&rings->rings);
}

static int add_ring(struct rings *rings, struct perf_event_attr attr, int cpu, size_t size)
{
	struct epoll_event readable = { .events = EPOLLIN };
	struct ring *ring;
	void *mapped;
	int fd;

	attr.wakeup_watermark = size / 8;
	if (rings->kernel_counts_lost)
		attr.read_format |= FORMAT_LOST;
	fd = counter_open(&attr, rings->pid, cpu, -1);
	if (fd < 0)
		return fd;
	ring = vec_push(&rings->rings);
	*ring = (struct ring){ .cpu = cpu, .fd = fd, .size = size };
	mapped = mmap(NULL, page_bytes() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		return errno == EPERM ? -ENOMEM : -errno;
	ring->page = mapped;
	ring->data = (char *)mapped + page_bytes();
	return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &readable) ? -errno : 0;
}

static int add_rings(struct rings *rings, const struct perf_event_attr *attr,
		     const struct cpus *online, size_t size)
{
	close_all(rings);
	vec_for(cpu, online) {
		int err = add_ring(rings, *attr, *cpu, size);

		/* ENODEV: the CPU has gone offline since the list was read. */
		if (err && err != -ENODEV)
			return err;
	}
	return rings->rings.count ? 0 : -ENODEV;
}

static int open_rings(struct perf_event_attr attr, pid_t pid, size_t cpu_bytes, struct rings **out)
{
	AUTO(rings_freep) struct rings *rings = xcalloc(1, sizeof(*rings));
	AUTO(cpus_clear) struct cpus online = {};
	size_t size = MAX(MIN_BYTES, page_bytes());
	bool of_thread = !pid;
	int err;

	rings->pid = pid;
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (of_thread)
		*vec_push(&online) = -1;
	err = rings->epoll_fd < 0 ? -errno : of_thread ? 0 : cpus_online(&online);
	if (err)
		return err;
	while (2 * size <= cpu_bytes && 2 * size * online.count <= BUDGET_BYTES)
		size *= 2;
	attr.size = sizeof(attr);
	attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.disabled = attr.watermark = attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	rings->kernel_counts_lost = true;
	rings->passes_others = attr.sample_id_all;
	while ((err = add_rings(rings, &attr, &online, size))) {
		if (err == -EINVAL && rings->kernel_counts_lost)
			rings->kernel_counts_lost = false;
		else if (err == -ENOMEM && size > MAX(MIN_BYTES, page_bytes()))
			size /= 2;
		else
			return err;
	}
	log_debug("%zu buffers of %zu KiB", rings->rings.count, size >> 10);
	*out = take_ptr(rings);
	return 0;
}

int rings_open(struct perf_event_attr attr, size_t cpu_bytes, struct rings **out)
{
	return open_rings(attr, -1, cpu_bytes, out);
}

int rings_open_on_thread(struct perf_event_attr attr, size_t bytes, struct rings **out)
{
	return open_rings(attr, 0, bytes, out);
}

int rings_open_on_family(struct perf_event_attr attr, pid_t tid, size_t cpu_bytes,
			 struct rings **out)
{
	attr.inherit = attr.exclude_kernel = 1;
	return open_rings(attr, tid, cpu_bytes, out);
}

char *rings_explain(int err)
{
	return err == -ENOMEM ? xstrdup("no memory can be locked for them; raise ulimit -l")
			      : counter_explain(&(struct metric){}, err);
}

void rings_enable(struct rings *rings, bool enable)
{
	vec_for(ring, &rings->rings)
		ioctl(ring->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void rings_set_period(struct rings *rings, __u64 period)
{
	vec_for(ring, &rings->rings)
		ioctl(ring->fd, PERF_EVENT_IOC_PERIOD, &period);
}

int rings_install(const struct rings *rings, int map_fd)
{
	vec_for(ring, &rings->rings) {
		if (bpf_map_update_elem(map_fd, &ring->cpu, &ring->fd, BPF_ANY))
			return log_err(-errno, "cannot hand CPU %d's buffer to the probes: %m",
				       ring->cpu);
	}
	return 0;
}

/* Records are aligned to 8 bytes, so a word of one never wraps. */
static void *word_at(const struct ring *ring, size_t offset)
{
	return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

static void release(struct ring *ring)
{
	__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}

static void skip_record(struct ring *ring)
{
	__u64 before = ring->tail;

	ring->tail += ((const struct perf_event_header *)word_at(ring, 0))->size;
	if (ring->tail / RELEASE_BYTES != before / RELEASE_BYTES)
		release(ring);
}

static void note_pause(struct ring *ring, bool begins)
{
	__u64 time_ns = *(__u64 *)word_at(ring, sizeof(struct perf_event_header));

	/* Either record of a pause can be lost to a full buffer. */
	if (!begins && ring->paused_at_ns)
		ring->paused_ns += time_ns - ring->paused_at_ns;
	ring->paused = begins;
	ring->paused_at_ns = begins ? time_ns : 0;
}

/* Moves the tail to the next sample, if there is one. */
static bool seek_sample(struct rings *rings, struct ring *ring)
{
	for (; ring->tail < ring->head; skip_record(ring)) {
		const struct perf_event_header *header = word_at(ring, 0);

		if (header->type == PERF_RECORD_SAMPLE) {
			ring->next_ns =
				*(__u64 *)word_at(ring, offsetof(struct ring_sample, time_ns));
			return true;
		}
		/* With sample_id_all, the time ends every other record. */
		if (rings->passes_others && header->type != PERF_RECORD_LOST) {
			ring->next_ns = *(__u64 *)word_at(ring, header->size - sizeof(__u64));
			return true;
		}
		if (header->type == PERF_RECORD_LOST)
			rings->lost += *(__u64 *)word_at(ring, sizeof(*header) + sizeof(__u64));
		if (header->type == PERF_RECORD_THROTTLE || header->type == PERF_RECORD_UNTHROTTLE)
			note_pause(ring, header->type == PERF_RECORD_THROTTLE);
	}
	return false;
}

static const struct ring_sample *take_sample(struct rings *rings, const struct ring *ring)
{
	struct ring_sample *sample = (struct ring_sample *)rings->joined;
	const struct perf_event_header *header = word_at(ring, 0);
	size_t first = MIN(header->size, ring->size - (ring->tail & (ring->size - 1)));

	memcpy(mempcpy(rings->joined, header, first), ring->data, header->size - first);
	/*
	 * The kernel stamps a sample and then writes it. One that was held up in between is given
	 * the time of the sample that overtook it, which still lies between those two moments.
	 */
	if (header->type == PERF_RECORD_SAMPLE)
		sample->time_ns = MAX(sample->time_ns, rings->latest_ns);
	return sample;
}

static void sift_down(struct ring **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		struct ring *moved = heap[at];

		if (child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns)
			child++;
		if (moved->next_ns <= heap[child]->next_ns)
			return;
		heap[at] = heap[child];
		heap[child] = moved;
	}
}

/*
 * The heads are read twice. Whatever is older than a sample below the first reading lies below the
 * second, even if this process was preempted between two CPUs.
 */
static size_t begin_pass(struct rings *rings, struct ring **heap, size_t *owing)
{
	size_t count = 0;

	vec_for(ring, &rings->rings)
		ring->due = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	vec_for(ring, &rings->rings)
		ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	vec_for(ring, &rings->rings) {
		ring->began = ring->tail;
		if (seek_sample(rings, ring))
			heap[count++] = ring;
		*owing += ring->tail < ring->due;
	}
	for (size_t i = count / 2; i--;)
		sift_down(heap, count, i);
	return count;
}

/* The kernel drops a record that does not fit, and none is over a quarter of a usual buffer. */
static bool may_have_filled(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) - ring->began >
	       ring->size / 4 * 3;
}

bool rings_drain(struct rings *rings, ring_visitor *visit, void *context)
{
	AUTO_FREE struct ring **heap = xcalloc(rings->rings.count, sizeof(*heap));
	__u64 lost_from_ns = UINT64_MAX;
	size_t owing = 0;
	size_t count = begin_pass(rings, heap, &owing);

	while (owing) {
		struct ring *ring = heap[0];
		const struct ring_sample *sample = take_sample(rings, ring);
		bool owed = ring->tail < ring->due;

		if (!visit(context, ring->cpu, sample))
			break;
		rings->latest_ns = MAX(rings->latest_ns, ring->next_ns);
		rings->seen++;
		skip_record(ring);
		if (!seek_sample(rings, ring))
			heap[0] = heap[--count];
		owing -= owed && ring->tail >= ring->due;
		sift_down(heap, count, 0);
	}
	vec_for(ring, &rings->rings) {
		release(ring);
		if (may_have_filled(ring))
			lost_from_ns = MIN(lost_from_ns, ring->next_ns);
	}
	if (lost_from_ns != UINT64_MAX)
		rings->gaps =
			(struct ring_gaps){ rings->gaps.until_ns, lost_from_ns, clock_now_ns() };
	return !owing;
}

bool rings_are_paused(const struct rings *rings)
{
	vec_for(ring, &rings->rings) {
		if (ring->paused)
			return true;
	}
	return false;
}

void rings_resume(struct rings *rings)
{
	vec_for(ring, &rings->rings) {
		if (!ring->paused)
			continue;
		ioctl(ring->fd, PERF_EVENT_IOC_DISABLE, 0);
		ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0);
		ring->paused = false;
	}
}

__u64 rings_take_paused_ns(struct rings *rings)
{
	__u64 most = 0;

	vec_for(ring, &rings->rings) {
		most = MAX(most, ring->paused_ns);
		ring->paused_ns = 0;
	}
	return most;
}

/* A buffer tells of its losses only before the next record that fits, so the event is asked. */
int rings_totals(const struct rings *rings, struct ring_totals *totals)
{
	*totals = (struct ring_totals){
		.seen = rings->seen,
		.lost = rings->kernel_counts_lost ? 0 : rings->lost,
	};
	vec_for(ring, &rings->rings) {
		struct {
			__u64 count, enabled_ns, running_ns, lost;
		} value = {};

		if (read(ring->fd, &value, sizeof(value)) < 0)
			return log_err(-errno, "cannot read CPU %d's perf event: %m", ring->cpu);
		totals->lost += value.lost;
		totals->enabled_ns += value.enabled_ns;
		totals->running_ns += value.running_ns;
	}
	return 0;
}

void rings_free(struct rings *rings)
{
	close_all(rings);
	fd_close(&rings->epoll_fd);
	free(rings);
}
