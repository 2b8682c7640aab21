// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/packets.h"

#include <sys/param.h>

static void store(struct packets *packets, const void *data, size_t size)
{
	if (packets->store_size + size > packets->store_room) {
		packets->store_room = 2 * (packets->store_size + size);
		packets->store = xrealloc(packets->store, packets->store_room, 1);
	}
	if (size)
		memcpy(packets->store + packets->store_size, data, size);
	packets->store_size += size;
}

void packets_add(struct packets *packets, const void *head, size_t head_size, const void *body,
		 size_t body_size, size_t missing)
{
	size_t on_wire = head_size + body_size + missing;
	size_t size = MIN(on_wire, packets->max_size);
	size_t stored = MIN(head_size + body_size, size);

	if (stored < ETH_HLEN) {
		packets->skipped++;
		return;
	}
	packets->padded += stored < size;
	packets->cut += size < on_wire;
	*vec_push(&packets->list) = (struct packet){ packets->store_size, stored, size };
	store(packets, head, head_size);
	store(packets, body, stored - head_size);
}

void packets_copy(const struct packets *packets, const struct packet *packet, unsigned char *to)
{
	memcpy(to, packets->store + packet->offset, packet->stored);
	memset(to + packet->stored, 0, packet->size - packet->stored);
}

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(*(const void *const *)a, *(const void *const *)b, ETH_ALEN);
}

bool packets_find_host(const struct packets *packets, unsigned char address[static ETH_ALEN])
{
	VEC(const unsigned char *) frames = {};
	size_t longest = 0;
	size_t run = 0;

	memset(address, 0, ETH_ALEN);
	vec_for(packet, &packets->list) {
		/* The lowest bit marks multicast. */
		if (!(packets->store[packet->offset] & 1))
			*vec_push(&frames) = packets->store + packet->offset;
	}
	vec_sort(&frames, compare_addresses);
	vec_for(frame, &frames) {
		run = run && !compare_addresses(frame - 1, frame) ? run + 1 : 1;
		if (run > longest)
			memcpy(address, *frame, ETH_ALEN);
		longest = MAX(longest, run);
	}
	vec_free(&frames);
	return memcmp(address, (unsigned char[ETH_ALEN]){}, ETH_ALEN) != 0;
}

static const char *were(size_t count)
{
	return count == 1 ? "packet was" : "packets were";
}

void packets_add_notes(const struct packets *packets, struct notes *notes)
{
	if (packets->padded)
		notes_add(notes, NOTE_PACKETS_PADDED,
			  "%zu %s captured in part, and padded with zeros", packets->padded,
			  were(packets->padded));
	if (packets->cut)
		notes_add(notes, NOTE_PACKETS_CUT, "%zu %s cut to %zu bytes, to fit a test run",
			  packets->cut, were(packets->cut), packets->max_size);
	if (packets->skipped)
		notes_add(
			notes, NOTE_PACKETS_SKIPPED,
			"%zu %s left out, as too short or of a kind that does not reach the program",
			packets->skipped, were(packets->skipped));
	if (packets->ends_early)
		notes_add(notes, NOTE_CAPTURE_CUT,
			  "the capture ends inside a packet, so only those before it were used");
}

void packets_clear(struct packets *packets)
{
	vec_free(&packets->list);
	free(packets->store);
	*packets = (struct packets){};
}
