// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "serve/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "cli/value.h"
#include "base/mem.h"

static bool parse_host(char *host, __u16 port, union address *address)
{
	size_t length = strlen(host);

	if (host[0] == '[' && host[length - 1] == ']') {
		host[length - 1] = '\0';
		address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
		return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
	return !length || inet_pton(AF_INET, strcmp(host, "localhost") ? host : "127.0.0.1",
				    &address->v4.sin_addr) == 1;
}

int address_parse(const char *text, union address *address)
{
	const char *colon = strrchr(text, ':');
	AUTO_FREE char *host = colon ? xasprintf("%.*s", (int)(colon - text), text) : NULL;
	__u64 port;

	if (host && value_number(colon + 1, 10, UINT16_MAX, &port) &&
	    parse_host(host, htons(port), address))
		return 0;
	return log_err(
		-EUSAGE,
		"'%s' is no ADDR:PORT; write a numeric address and a port, as in 127.0.0.1:9789 or [::1]:9789",
		text);
}

char *address_format(const union address *address)
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET6)
		return xasprintf("[%s]:%u",
				 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
				 ntohs(address->v6.sin6_port));
	return xasprintf("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
			 ntohs(address->v4.sin_port));
}

static const char *remedy(int err)
{
	if (err == EADDRINUSE)
		return "stop what uses the port, or give 'listen' another";
	if (err == EACCES)
		return "give 'listen' a port above 1023";
	return "give 'listen' an address of this machine";
}

/* Returns -1 and sets errno on failure. */
static int open_socket(union address *address)
{
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	AUTO_CLOSE int fd = socket(address->any.sa_family, type, 0);
	in_port_t port = address->v6.sin6_port;
	int off = 0;

	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr))
		return take_fd(fd);
	if (fd < 0 && errno == EAFNOSUPPORT) {
		address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
		return socket(AF_INET, type, 0);
	}
	/* Otherwise net.ipv6.bindv6only would decide whether IPv4 is served. */
	if (fd < 0 || setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)))
		return -1;
	return take_fd(fd);
}

int address_listen(union address *address)
{
	AUTO_FREE char *text = address_format(address);
	AUTO_CLOSE int fd = open_socket(address);
	socklen_t size = sizeof(*address);
	int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, &address->any, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address->any, &size))
		return log_err(-errno, "cannot listen on %s: %m; %s", text, remedy(errno));
	return take_fd(fd);
}
