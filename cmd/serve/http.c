// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "serve/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <string.h>

#include "base/clock.h"

#define MAX_CLIENTS 64
#define MAX_HEADER_BYTES 8192
#define IDLE_SECONDS 10
#define LIFETIME_NS (30 * NS_PER_S)
#define TEXT "text/plain; charset=utf-8"

/*
 * libevent 2.1 neither limits its connections nor tells when one closes. So each is remembered by
 * its socket's cookie, which the kernel never reuses, and is ended with shutdown(), which libevent
 * sees.
 */
struct client {
	int fd;
	__u64 cookie; /* 0 in a free place */
	__u64 since_ns;
};

struct http {
	struct evhttp *server;
	struct evconnlistener *listener; /* the server's */
	struct event *admit;
	struct event *sweep;
	struct bufferevent *newcomer;
	struct client clients[MAX_CLIENTS];
	const struct page *pages;
	void *context;
};

static __u64 cookie_of(int fd)
{
	__u64 cookie = 0;
	socklen_t size = sizeof(cookie);

	return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) ? 0 : cookie;
}

static bool is_open(struct client *client)
{
	if (client->cookie && cookie_of(client->fd) != client->cookie)
		client->cookie = 0;
	return client->cookie != 0;
}

static void turn_out(struct client *client)
{
	/* Without lingering, so that the kernel does not keep an unread reply either. */
	setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
		   sizeof(struct linger));
	shutdown(client->fd, SHUT_RDWR);
	client->cookie = 0;
}

/* A scrape is over in milliseconds, so the oldest connection is the one that is stalling. */
static struct client *make_room(struct http *http)
{
	struct client *oldest = http->clients;

	for (struct client *client = http->clients; client < http->clients + MAX_CLIENTS;
	     client++) {
		if (!is_open(client))
			return client;
		if (client->since_ns < oldest->since_ns)
			oldest = client;
	}
	turn_out(oldest);
	return oldest;
}

static void on_admit(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
		     void *context)
{
	struct http *http = context;
	int socket = bufferevent_getfd(http->newcomer);

	*make_room(http) = (struct client){ socket, cookie_of(socket), clock_now_ns() };
	bufferevent_decref(take_ptr(http->newcomer));
	evconnlistener_enable(http->listener);
}

/*
 * It has no socket until this returns. One a turn of the loop also keeps a crowd from starving it.
 */
static struct bufferevent *on_connection(struct event_base *base, void *context)
{
	struct http *http = context;

	http->newcomer = xcheck(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_incref(http->newcomer);
	/* libevent goes on reading while it replies, to see the connection close. */
	bufferevent_setwatermark(http->newcomer, EV_READ, 0, 2UL * MAX_HEADER_BYTES);
	evconnlistener_disable(http->listener);
	event_active(http->admit, 0, 0);
	return http->newcomer;
}

/* Without descriptors, accept() would fail in a loop. The next sweep tries again. */
static void on_accept_error(struct evconnlistener *listener, void *context __attribute__((unused)))
{
	log_debug("cannot accept a connection: %m");
	evconnlistener_disable(listener);
}

static void on_sweep(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
		     void *context)
{
	struct http *http = context;
	__u64 now_ns = clock_now_ns();

	for (struct client *client = http->clients; client < http->clients + MAX_CLIENTS;
	     client++) {
		if (is_open(client) && now_ns - client->since_ns > LIFETIME_NS)
			turn_out(client);
	}
	if (!http->newcomer)
		evconnlistener_enable(http->listener);
}

static ssize_t append_to_body(void *body, const char *data, size_t size)
{
	if (evbuffer_add(body, data, size))
		mem_exhausted();
	return (ssize_t)size;
}

static int write_page(const struct http *http, const struct page *page, struct evbuffer *body)
{
	AUTO(fclosep)
	FILE *out =
		xcheck(fopencookie(body, "w", (cookie_io_functions_t){ .write = append_to_body }));

	return page->write(http->context, out);
}

static void reply(struct evhttp_request *request, int status, const char *content_type)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	evhttp_add_header(headers, "Content-Type", content_type);
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "Connection", "close");
	/* libevent 2.1 would send it. */
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	evhttp_send_reply(request, status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, int status, const char *why)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	evbuffer_drain(body, evbuffer_get_length(body));
	evbuffer_add_printf(body, "%s\n", why);
	reply(request, status, TEXT);
}

static void on_request(struct evhttp_request *request, void *context)
{
	const struct http *http = context;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	const struct page *page = http->pages;

	while (page->path && strcmp(page->path, path ?: "") != 0)
		page++;
	if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
		evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
		refuse(request, HTTP_BADMETHOD, "bpfprof is read-only; use GET");
	} else if (!page->path) {
		refuse(request, HTTP_NOTFOUND, "no such page; / lists them");
	} else if (write_page(http, page, evhttp_request_get_output_buffer(request))) {
		refuse(request, HTTP_SERVUNAVAIL, log_last_error());
	} else {
		reply(request, HTTP_OK, page->content_type ?: TEXT);
	}
}

struct http *http_new(struct event_base *base, int listen_fd, const struct page *pages,
		      void *context)
{
	struct http *http = xcalloc(1, sizeof(*http));

	http->pages = pages;
	http->context = context;
	http->server = xcheck(evhttp_new(base));
	http->admit = xcheck(event_new(base, -1, 0, on_admit, http));
	http->sweep = xcheck(event_new(base, -1, EV_PERSIST, on_sweep, http));
	http->listener = xcheck(evconnlistener_new(
		base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, listen_fd));
	xcheck(evhttp_bind_listener(http->server, http->listener));
	evconnlistener_set_error_cb(http->listener, on_accept_error);
	evhttp_set_allowed_methods(http->server, UINT16_MAX);
	evhttp_set_max_headers_size(http->server, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(http->server, MAX_HEADER_BYTES);
	evhttp_set_timeout(http->server, IDLE_SECONDS);
	evhttp_set_bevcb(http->server, on_connection, http);
	evhttp_set_gencb(http->server, on_request, http);
	event_add(http->sweep, &(struct timeval){ .tv_sec = 1 });
	return http;
}

void http_free(struct http *http)
{
	if (http->newcomer)
		bufferevent_decref(http->newcomer);
	evhttp_free(http->server);
	event_free(http->admit);
	event_free(http->sweep);
	free(http);
}
