/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the network stack does to an Ethernet frame before a hook sees it. */
#pragma once

#include "target/object/runnable.h"

/*
 * Changes the frame to what a test run needs, in order to show a program what its hook would. The
 * Ethernet header stays, since the kernel takes it off. Returns the new size, or 0 for a frame that
 * never reaches the hook.
 */
size_t frame_for_hook(unsigned char *frame, size_t size, enum runnable_layer layer);
/* AF_INET, AF_INET6 or AF_UNSPEC. */
int frame_family(const unsigned char *frame);
