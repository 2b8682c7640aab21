/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where `serve` listens. No name is ever looked up. */
#pragma once

#include <netinet/in.h>

#define ADDRESS_DEFAULT "127.0.0.1:9789"

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* "192.0.2.1:9789", "[::1]:9789", "localhost:9789" or ":9789". Logs and returns -EUSAGE. */
int address_parse(const char *text, union address *address);
/* For the caller to free. */
char *address_format(const union address *address);
/*
 * A non-blocking listening socket, or a negative errno, logged. Port 0 becomes the one chosen.
 * [::] takes both families, and becomes 0.0.0.0 on a kernel without IPv6.
 */
int address_listen(union address *address);
