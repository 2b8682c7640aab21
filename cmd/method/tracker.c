// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/tracker.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "fentry_abi.h"
#include "refs.skel.h"

#define POLL_PERIOD_NS NS_PER_S
#define RENEW_PERIOD_NS (200 * NS_PER_MS)
#define IDLE_NS (2 * NS_PER_S)
#define IDLE_BEFORE_A_GAP_NS (10 * NS_PER_S)

/* What holds one program, as far as tracing accounts for it. */
struct references {
	struct prog_refs all;
	__u32 tracers;
};

/* By ascending id. Empty where the kernel has no BTF of its own. */
struct census {
	struct references *items;
	size_t count;
	size_t room;
	bool taken;
};

struct tracked *tracker_add(struct tracker *tracker, __u32 id, const struct target *target,
			    enum hold hold)
{
	struct tracked tracked = { .id = id, .target = target, .hold = hold, .fd = -1 };

	tracker->sorted = false;
	return *vec_push(&tracker->progs) = xmemdup(&tracked, sizeof(tracked));
}

void tracker_remove(struct tracker *tracker, struct tracked *tracked)
{
	/* From the end, since a method that is cleared removes its newest first. */
	for (size_t i = tracker->progs.count; i--;) {
		if (tracker->progs.items[i] == tracked) {
			tracker->progs.items[i] = tracker->progs.items[--tracker->progs.count];
			break;
		}
	}
	tracker->sorted = false;
	fd_close(&tracked->fd);
	free(tracked);
}

bool tracker_is_probed(const struct tracker *tracker, __u32 id)
{
	vec_for(tracked, &tracker->progs) {
		if ((*tracked)->id == id && (*tracked)->hold == HOLD_NEVER)
			return true;
	}
	return false;
}

int prog_read_totals(int fd, struct prog_totals *totals)
{
	struct bpf_prog_info info;
	int err = prog_read_info(fd, &info);

	if (!err)
		*totals = (struct prog_totals){ info.run_cnt, info.run_time_ns,
						info.recursion_misses };
	return err;
}

/* Returns a descriptor or a negative errno, and notes if the program is gone. */
static int find(struct tracked *tracked)
{
	int fd = tracked->target ? prog_open(target_prog(tracked->target))
				 : bpf_prog_get_fd_by_id(tracked->id);

	tracked->gone |= fd == -ENOENT;
	return fd;
}

int tracked_look(struct tracked *tracked)
{
	int err;

	if (tracked->gone)
		return 0;
	if (tracked->fd < 0) {
		tracked->fd = find(tracked);
		tracked->ended_unseen = tracked->gone;
	}
	err = tracked->fd < 0 ? tracked->fd : prog_read_totals(tracked->fd, &tracked->totals);
	/* Half of the descriptors are left to those who need them more. */
	if (err || tracked->hold == HOLD_NEVER ||
	    (tracked->hold == HOLD_WHILE_BUSY && tracked->fd >= sysconf(_SC_OPEN_MAX) / 2))
		fd_close(&tracked->fd);
	if (!err || tracked->gone || tracked->hold == HOLD_NEVER)
		return 0;
	return log_err(err, "cannot read the statistics of program %u: %s", tracked->id,
		       strerror(-err));
}

static int compare_ids(const void *id, const void *references)
{
	return COMPARE(*(const __u32 *)id, ((const struct references *)references)->all.id);
}

static struct references *census_find(const struct census *census, __u32 id)
{
	return census->count ? bsearch(&id, census->items, census->count, sizeof(*census->items),
				       compare_ids)
			     : NULL;
}

static void read_reference_counts(struct tracker *tracker, struct census *census)
{
	AUTO_CLOSE int fd = -1;
	struct prog_refs records[512];
	ssize_t size;

	if (!tracker->refs_tried) {
		tracker->refs = refs_bpf__open_and_load();
		if (tracker->refs && refs_bpf__attach(tracker->refs))
			refs_bpf__destroy(take_ptr(tracker->refs));
		tracker->refs_tried = true;
	}
	if (tracker->refs)
		fd = bpf_iter_create(bpf_link__fd(tracker->refs->links.bpfprof__refs));
	while (fd >= 0 && (size = read(fd, records, sizeof(records))) > 0) {
		for (size_t i = 0; i < size / sizeof(*records); i++)
			vec_push(census)->all = records[i];
	}
}

static int compare_tracked(const void *a, const void *b)
{
	return COMPARE((*(struct tracked *const *)a)->id, (*(struct tracked *const *)b)->id);
}

/* Another profiler's links count too, or two would keep a program loaded for each other. */
static void take_census(struct tracker *tracker, struct census *census)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();

	census->taken = true;
	read_reference_counts(tracker, census);
	vec_for(link, prog_scan_links(scan)) {
		struct tracked *key = &(struct tracked){ .id = link->target_id };
		struct tracked **found = bsearch(&key, tracker->progs.items, tracker->progs.count,
						 sizeof(struct tracked *), compare_tracked);
		struct references *references = census_find(census, link->target_id);

		if (found && references && (*found)->target)
			references->tracers += prog_link_traces(link, (*found)->target, true);
	}
}

/* A tracer that attaches between the two counts can make a program look dropped, but only once. */
static void judge(struct tracker *tracker, struct census *census, struct tracked *tracked,
		  __u32 descriptors)
{
	__u64 idle_ns = clock_now_ns() - tracked->active_ns;
	const struct references *references;
	bool dropped;

	if (idle_ns < IDLE_NS)
		return;
	if (!census->taken)
		take_census(tracker, census);
	references = census_find(census, tracked->id);
	dropped = references &&
		  references->all.refs <= descriptors + MAX(references->tracers, tracked->links);
	tracked->needs_gap = !references && idle_ns >= IDLE_BEFORE_A_GAP_NS;
	tracked->gone = dropped && tracked->looked_dropped;
	tracked->looked_dropped = dropped;
}

/* Two profilers would keep a dropped program loaded for each other, unless both let go at once. */
static bool is_time_to_let_go(void)
{
	return clock_now_ns() / POLL_PERIOD_NS % 8 < 2;
}

/* These entries are all of one program, which goes only if none of them holds it for a moment. */
static int renew(struct tracked **first, struct tracked **end)
{
	bool was_held = false;
	bool is_idle = true;
	int err = 0;

	for (struct tracked **at = first; at < end; at++) {
		__u64 runs = (*at)->totals.runs;

		if ((*at)->fd >= 0)
			was_held = !prog_read_totals((*at)->fd, &(*at)->totals);
		is_idle &= (*at)->totals.runs == runs;
		fd_close(&(*at)->fd);
	}
	for (struct tracked **at = first; at < end; at++) {
		if ((*at)->gone || (*at)->links)
			continue;
		err = tracked_look(*at) ?: err;
		(*at)->ended_unseen &= !was_held;
		if ((*at)->hold == HOLD_WHILE_BUSY && is_idle && is_time_to_let_go())
			fd_close(&(*at)->fd);
	}
	return err;
}

static int poll_all(struct tracker *tracker, bool only_held_always)
{
	struct tracked **last = tracker->progs.items + tracker->progs.count;
	struct census census = {};
	int err = 0;

	if (!tracker->sorted)
		vec_sort(&tracker->progs, compare_tracked);
	tracker->sorted = true;
	for (struct tracked **first = tracker->progs.items, **end; first < last; first = end) {
		bool is_due = !only_held_always;
		__u32 descriptors = 0;

		for (end = first; end < last && (*end)->id == (*first)->id; end++) {
			is_due |= (*end)->hold == HOLD_ALWAYS;
			descriptors += (*end)->fd >= 0;
		}
		for (struct tracked **at = first; !only_held_always && at < end; at++) {
			if ((*at)->links && !(*at)->gone)
				judge(tracker, &census, *at, descriptors);
		}
		if (is_due)
			err = renew(first, end) ?: err;
	}
	vec_free(&census);
	return err;
}

int tracker_service(struct tracker *tracker)
{
	__u64 now_ns = clock_now_ns();
	bool polls = now_ns - tracker->polled_ns >= POLL_PERIOD_NS;

	if (tracker->frozen || !tracker->progs.count ||
	    now_ns - tracker->renewed_ns < RENEW_PERIOD_NS)
		return 0;
	tracker->renewed_ns = now_ns;
	if (polls)
		tracker->polled_ns = now_ns;
	return poll_all(tracker, !polls);
}

int tracker_read(struct tracker *tracker, bool freeze)
{
	int err = 0;

	vec_for(tracked, &tracker->progs) {
		bool was_held = (*tracked)->fd >= 0;

		if (tracker->frozen || (*tracked)->hold == HOLD_NEVER)
			continue;
		err = tracked_look(*tracked) ?: err;
		if (!was_held && (*tracked)->hold == HOLD_WHILE_BUSY && is_time_to_let_go())
			fd_close(&(*tracked)->fd);
	}
	tracker->frozen |= freeze;
	return err;
}

void tracker_let_go(struct tracker *tracker)
{
	vec_for(tracked, &tracker->progs)
		fd_close(&(*tracked)->fd);
	vec_for(tracked, &tracker->progs) {
		int fd = find(*tracked);

		fd_close(&fd);
	}
}

void tracker_clear(struct tracker *tracker)
{
	vec_free(&tracker->progs);
	refs_bpf__destroy(tracker->refs);
}
