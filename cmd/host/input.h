/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Files that the user names as input. They may be pipes, and "-" is standard input. */
#pragma once

#include <stdio.h>

struct bytes {
	unsigned char *data;
	size_t size;
};

/* The name for messages. */
const char *input_name(const char *path);
/* Refuses a directory, and a regular file of more than `limit` bytes. The caller closes it. */
int input_open(const char *path, size_t limit, FILE **out);
/* All of it. Clear `bytes` after a failure too. */
int input_read(const char *path, size_t limit, struct bytes *bytes);
void bytes_clear(struct bytes *bytes);
