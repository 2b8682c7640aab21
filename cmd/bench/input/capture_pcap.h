/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Captures, through libpcap. Builds without it leave this out. */
#pragma once

#include "bench/input/packets.h"

/* Adds the packets of a pcap or pcapng file. */
int capture_read(struct bytes *file, const char *name, struct packets *packets);
