/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The file of `data_in`. */
#pragma once

#include "bench/input/packets.h"

/* One raw packet or a capture; NULL gives a small UDP packet. There is at least one on success. */
int packets_read(const char *path, struct packets *packets);
