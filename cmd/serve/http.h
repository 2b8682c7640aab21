/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A read-only HTTP server in which no client can take more than its share. */
#pragma once

#include <event2/event.h>
#include <stdio.h>

#include "base/mem.h"

struct page {
	const char *path;
	const char *content_type;
	/* Writes the body. On a negative errno, logged, the client gets 503 and that message. */
	int (*write)(void *context, FILE *out);
};

struct http;

/* Takes over a listening socket. `pages` ends with a NULL path, and outlives the server. */
struct http *http_new(struct event_base *base, int listen_fd, const struct page *pages,
		      void *context);
void http_free(struct http *http);
DEFINE_CLEANUP(struct http *, http_free)
