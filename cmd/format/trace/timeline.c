// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A call's record comes after those of its callees. So a slice fits on a track unless it starts in
 * the middle of an earlier one, as a coroutine's call can. It then goes on the owner's next track.
 *
 * To bound memory, old slices are merged and idle owners are forgotten. Both only make a track look
 * fuller than it is: the worst result is a slice on a track of its own.
 */
#include "format/trace/timeline.h"

#include <stdint.h>
#include <sys/param.h>

#include "base/vec.h"

#define SET_BITS 12
#define OWNERS_PER_SET 4
/* Every track may remember SPANS_MIN spans. Beyond that, all share SPARE_SPANS. */
#define SPANS_MIN 16
#define SPANS_MAX 1024
#define SPARE_SPANS (1 << 17)
/* The same for the tracks of an owner. */
#define TRACKS_MIN 2
#define TRACKS_MAX 1024
#define SPARE_TRACKS (1 << 14)

/* A slice that no later one has enclosed yet, or several of them with the gaps between. */
struct span {
	__u64 start_ns;
	__u64 end_ns;
	__u32 height; /* the levels of slices inside the last one */
};

struct track {
	__u32 id;
	bool named;
	VEC(struct span) spans; /* in order of time */
	size_t spans_allowed;
};

struct owner {
	struct timeline_owner key;
	char comm[17];
	__u64 last_use; /* 0 for an empty place */
	VEC(struct track) tracks;
};

struct owner_set {
	struct owner owners[OWNERS_PER_SET];
	__u64 forgotten_until_ns; /* the end of the last slice of any thread that lost its place */
};

struct timeline {
	struct owner_set *sets[1 << SET_BITS]; /* each is made at its first use */
	__u64 slices;
	__u32 made_up_ids;
	size_t spare_spans;
	size_t spare_tracks;
};

struct timeline *timeline_new(void)
{
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	timeline->spare_spans = SPARE_SPANS;
	timeline->spare_tracks = SPARE_TRACKS;
	return timeline;
}

static void drop_last_track(struct timeline *timeline, struct owner *owner)
{
	struct track *track = &owner->tracks.items[--owner->tracks.count];

	timeline->spare_tracks += owner->tracks.count >= TRACKS_MIN;
	timeline->spare_spans += track->spans_allowed - SPANS_MIN;
	vec_free(&track->spans);
}

static void forget(struct timeline *timeline, struct owner_set *set, struct owner *owner)
{
	const struct track *first = owner->tracks.items;

	if (owner->tracks.count && !owner->key.goroutine && first->spans.count)
		set->forgotten_until_ns = MAX(set->forgotten_until_ns,
					      first->spans.items[first->spans.count - 1].end_ns);
	while (owner->tracks.count)
		drop_last_track(timeline, owner);
	vec_free(&owner->tracks);
	*owner = (struct owner){ 0 };
}

/* An `id` of 0 gets one that is made up. Viewers take ids for signed 32-bit numbers. */
static struct track *add_track(struct timeline *timeline, struct owner *owner, __u32 id)
{
	struct track *track;

	if (owner->tracks.count >= TRACKS_MIN) {
		if (owner->tracks.count == TRACKS_MAX || !timeline->spare_tracks)
			drop_last_track(timeline, owner);
		timeline->spare_tracks -= owner->tracks.count >= TRACKS_MIN;
	}
	track = vec_push(&owner->tracks);
	track->id = id
			    ?: TIMELINE_FIRST_MADE_UP_ID +
				       timeline->made_up_ids++ %
					       (INT32_MAX - TIMELINE_FIRST_MADE_UP_ID);
	track->spans_allowed = SPANS_MIN;
	return track;
}

/* A new owner has no `last_use` yet, and takes the place of the one that has been idle longest. */
static struct owner *find_owner(struct timeline *timeline, struct timeline_owner key)
{
	__u64 hash = (key.goroutine ^ key.tid ^ (__u64)key.pid << 40) * 0x9e3779b97f4a7c15ULL;
	struct owner_set **place = &timeline->sets[hash >> (64 - SET_BITS)];
	struct owner_set *set = *place = *place ?: xcalloc(1, sizeof(*set));
	struct owner *oldest = set->owners;
	struct track *track;

	for (struct owner *owner = set->owners; owner < set->owners + OWNERS_PER_SET; owner++) {
		if (owner->last_use && !memcmp(&owner->key, &key, sizeof(key)))
			return owner;
		if (owner->last_use < oldest->last_use)
			oldest = owner;
	}
	forget(timeline, set, oldest);
	oldest->key = key;
	track = add_track(timeline, oldest, key.tid);
	/* This thread may be one that was forgotten, with slices on the track of its id. */
	if (!key.goroutine && set->forgotten_until_ns)
		vec_push(&track->spans)->end_ns = set->forgotten_until_ns;
	return oldest;
}

/* How many of the track's spans start before `start_ns`. A new slice encloses all the others. */
static size_t spans_before(const struct track *track, __u64 start_ns)
{
	size_t low = 0;

	for (size_t high = track->spans.count; low < high;) {
		size_t middle = (low + high) / 2;

		if (track->spans.items[middle].start_ns < start_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool fits(const struct track *track, __u64 start_ns)
{
	size_t before = spans_before(track, start_ns);

	return !before || track->spans.items[before - 1].end_ns < start_ns;
}

/*
 * How likely it is that a call which is still open began in the gap after this span: most of all
 * after a caller, which it may be the sibling of, and then in a long gap, as its probe takes time.
 */
static __u64 gap_worth(const struct span *span)
{
	return (__u64)MIN(span->height, 255U) << 56 |
	       MIN(span[1].start_ns - span->end_ns, (1ULL << 56) - 1);
}

static int compare_worths(const void *a, const void *b)
{
	return COMPARE(*(const __u64 *)a, *(const __u64 *)b);
}

/* Closes the half of the track's gaps that are worth least. */
static void merge_spans(struct track *track)
{
	struct span *spans = track->spans.items;
	const size_t gaps = track->spans.count - 1;
	__u64 worths[SPANS_MAX];
	size_t ties = 0;
	size_t last = 0;
	__u64 limit;

	for (size_t i = 0; i < gaps; i++)
		worths[i] = gap_worth(&spans[i]);
	qsort(worths, gaps, sizeof(*worths), compare_worths);
	limit = worths[gaps / 2];
	for (size_t i = gaps / 2; i < gaps && worths[i] == limit; i++)
		ties++;
	for (size_t i = 0; i < gaps; i++) {
		__u64 worth = gap_worth(&spans[i]);
		struct span next = spans[i + 1];

		if (worth > limit || (worth == limit && ties)) {
			ties -= worth == limit;
			last++;
		} else {
			next.start_ns = spans[last].start_ns;
		}
		spans[last] = next;
	}
	track->spans.count = last + 1;
}

static void make_room(struct timeline *timeline, struct track *track)
{
	if (track->spans.count < track->spans_allowed)
		return;
	if (track->spans_allowed == SPANS_MAX || timeline->spare_spans < track->spans_allowed) {
		merge_spans(track);
		return;
	}
	timeline->spare_spans -= track->spans_allowed;
	track->spans_allowed *= 2;
}

/* Returns the slice's end, which comes after that of every slice inside it. */
static __u64 put_slice(struct timeline *timeline, struct track *track, __u64 start_ns, __u64 end_ns)
{
	struct span slice = { .start_ns = start_ns, .end_ns = MAX(end_ns, start_ns + 1) };

	for (size_t before = spans_before(track, start_ns); track->spans.count > before;) {
		const struct span *inside = &track->spans.items[--track->spans.count];

		slice.end_ns = MAX(slice.end_ns, inside->end_ns + 1);
		slice.height = MAX(slice.height, inside->height + 1);
	}
	make_room(timeline, track);
	*vec_push(&track->spans) = slice;
	return slice.end_ns;
}

struct timeline_place timeline_add(struct timeline *timeline, struct timeline_owner key,
				   const char *comm, __u64 start_ns, __u64 end_ns)
{
	struct owner *owner = find_owner(timeline, key);
	struct timeline_place place = { 0 };
	struct track *track = NULL;

	owner->last_use = ++timeline->slices;
	for (size_t i = 0; !track && i < owner->tracks.count; i++) {
		if (fits(&owner->tracks.items[i], start_ns))
			track = &owner->tracks.items[i];
	}
	track = track ?: add_track(timeline, owner, 0);
	place.track = track->id;
	place.number = track - owner->tracks.items + 1;
	place.needs_name =
		!track->named || (track->id == key.tid && strcmp(owner->comm, comm) != 0);
	if (place.needs_name && track->id == key.tid)
		snprintf(owner->comm, sizeof(owner->comm), "%s", comm);
	track->named = true;
	place.end_ns = put_slice(timeline, track, start_ns, end_ns);
	return place;
}

void timeline_free(struct timeline *timeline)
{
	for (size_t i = 0; i < ARRAY_SIZE(timeline->sets); i++) {
		for (size_t j = 0; timeline->sets[i] && j < OWNERS_PER_SET; j++)
			forget(timeline, timeline->sets[i], &timeline->sets[i]->owners[j]);
		free(timeline->sets[i]);
	}
	free(timeline);
}
