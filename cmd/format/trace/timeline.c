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
/* Every track may remember EXTENTS_MIN extents. Beyond that, all share SPARE_EXTENTS. */
#define EXTENTS_MIN 16
#define EXTENTS_MAX 1024
#define SPARE_EXTENTS (1 << 17)
/* The same for the tracks of an owner. */
#define TRACKS_MIN 2
#define TRACKS_MAX 1024
#define SPARE_TRACKS (1 << 14)

/* A slice that no later one has enclosed yet, or several of them with the gaps between. */
struct extent {
	__u64 start_ns;
	__u64 end_ns;
	__u32 height; /* the levels of slices inside the last one */
};

struct track {
	__u32 id;
	bool named;
	VEC(struct extent) extents; /* in order of time */
	size_t extents_allowed;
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
	size_t spare_extents;
	size_t spare_tracks;
};

struct timeline *timeline_new(void)
{
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	timeline->spare_extents = SPARE_EXTENTS;
	timeline->spare_tracks = SPARE_TRACKS;
	return timeline;
}

static void drop_last_track(struct timeline *timeline, struct owner *owner)
{
	struct track *track = &owner->tracks.items[--owner->tracks.count];

	timeline->spare_tracks += owner->tracks.count >= TRACKS_MIN;
	timeline->spare_extents += track->extents_allowed - EXTENTS_MIN;
	vec_free(&track->extents);
}

static void forget(struct timeline *timeline, struct owner_set *set, struct owner *owner)
{
	const struct track *first = owner->tracks.items;

	if (owner->tracks.count && !owner->key.goroutine && first->extents.count)
		set->forgotten_until_ns =
			MAX(set->forgotten_until_ns,
			    first->extents.items[first->extents.count - 1].end_ns);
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
	track->extents_allowed = EXTENTS_MIN;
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
		vec_push(&track->extents)->end_ns = set->forgotten_until_ns;
	return oldest;
}

/* How many of the track's extents start before `start_ns`. A new slice encloses all the others. */
static size_t extents_before(const struct track *track, __u64 start_ns)
{
	return vec_lower_bound(extent, &track->extents, extent->start_ns < start_ns);
}

static bool fits(const struct track *track, __u64 start_ns)
{
	size_t before = extents_before(track, start_ns);

	return !before || track->extents.items[before - 1].end_ns < start_ns;
}

/*
 * Ranks the gap after an extent by how likely a call that is still open began in it. A gap after
 * an extent with more levels inside ranks higher, since the open call may be its sibling. Among
 * equals the longer gap does, since the open call's entry probe takes time.
 */
static __u64 gap_worth(const struct extent *extent)
{
	return (__u64)MIN(extent->height, 255U) << 56 |
	       MIN(extent[1].start_ns - extent->end_ns, (1ULL << 56) - 1);
}

static int compare_worths(const void *a, const void *b)
{
	return COMPARE(*(const __u64 *)a, *(const __u64 *)b);
}

/* Closes the half of the track's gaps that are worth least. */
static void merge_extents(struct track *track)
{
	struct extent *extents = track->extents.items;
	const size_t gaps = track->extents.count - 1;
	__u64 worths[EXTENTS_MAX];
	size_t ties = 0;
	size_t last = 0;
	__u64 limit;

	for (size_t i = 0; i < gaps; i++)
		worths[i] = gap_worth(&extents[i]);
	qsort(worths, gaps, sizeof(*worths), compare_worths);
	limit = worths[gaps / 2];
	for (size_t i = gaps / 2; i < gaps && worths[i] == limit; i++)
		ties++;
	for (size_t i = 0; i < gaps; i++) {
		__u64 worth = gap_worth(&extents[i]);
		struct extent next = extents[i + 1];

		if (worth > limit || (worth == limit && ties)) {
			ties -= worth == limit;
			last++;
		} else {
			next.start_ns = extents[last].start_ns;
		}
		extents[last] = next;
	}
	track->extents.count = last + 1;
}

static void make_room(struct timeline *timeline, struct track *track)
{
	if (track->extents.count < track->extents_allowed)
		return;
	if (track->extents_allowed == EXTENTS_MAX ||
	    timeline->spare_extents < track->extents_allowed) {
		merge_extents(track);
		return;
	}
	timeline->spare_extents -= track->extents_allowed;
	track->extents_allowed *= 2;
}

/* Returns the slice's end, which comes after that of every slice inside it. */
static __u64 put_slice(struct timeline *timeline, struct track *track, __u64 start_ns, __u64 end_ns)
{
	struct extent slice = { .start_ns = start_ns, .end_ns = MAX(end_ns, start_ns + 1) };

	for (size_t before = extents_before(track, start_ns); track->extents.count > before;) {
		const struct extent *inside = &track->extents.items[--track->extents.count];

		slice.end_ns = MAX(slice.end_ns, inside->end_ns + 1);
		slice.height = MAX(slice.height, inside->height + 1);
	}
	make_room(timeline, track);
	*vec_push(&track->extents) = slice;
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
