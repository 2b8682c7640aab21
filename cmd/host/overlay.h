/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a file on overlayfs to the one in a layer that has its bytes. Nothing is logged. */
#pragma once

#include <sys/types.h>

/*
 * An O_PATH descriptor of that file, or on any other file system of the file itself. The mount is
 * looked for among ours, and then among those of `pid`. -ENOENT if the layers are out of reach, as
 * they are from inside a container.
 */
int overlay_open_real(int fd, pid_t pid);
