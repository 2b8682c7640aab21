/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A uprobe belongs to the inode in one layer of an overlay. After a copy-up, as by chmod, the path
 * leads to the upper inode, while processes that started earlier go on running the lower one.
 * Nothing is logged.
 */
#pragma once

#include "target/func/binary.h"

/* Fills binary->layers, if the file is on an overlay that we or `pid` have mounted in reach. */
void overlay_find_layers(struct binary *binary, pid_t pid);
/* Whether the file has been copied up since that call. */
bool overlay_has_copied_up(const struct binary *binary);
