/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which keys get a slice once the room for all comers is used up. The runs of the keys that hash to
 * one place vote there, as in Boyer and Moore's search for a majority. Both sides compile this
 * file.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* The lead that a key needs doubles after every four winners, so those are few in any run. */
#define FIRST_WINNING_LEAD 16ULL
#define WINNERS_A_DOUBLING 4
#define MAX_WINNERS 128

struct key_vote {
	__u64 candidate;
	__u64 lead;
};

/* Counts one run. CPUs that vote at the same moment can lose a vote, which only delays a winner. */
static inline __attribute__((always_inline)) bool key_wins(struct key_vote *vote, __u64 key,
							   __u64 winners)
{
	__u64 lead = vote->lead;

	if (lead && vote->candidate != key) {
		vote->lead = lead - 1;
		return false;
	}
	vote->candidate = key;
	vote->lead = ++lead;
	if (winners >= MAX_WINNERS || lead < FIRST_WINNING_LEAD << winners / WINNERS_A_DOUBLING)
		return false;
	vote->lead = 0;
	return true;
}
