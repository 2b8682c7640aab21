// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/subject.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>

#include "bench/netns.h"
#include "method/empty.h"

int subject_open(struct subject *subject, struct object *object, const char *setup)
{
	struct pins pins = {};
	int err;

	subject->object = object;
	subject->netns_fd = netns_enter_new();
	err = subject->netns_fd < 0 ? subject->netns_fd : object_load(object);
	if (err)
		return err;
	subject->prog_fd = bpf_program__fd(object->program);
	if (!setup)
		return 0;
	object_list_pins(object, &pins);
	err = setup_run(setup, object->path, &pins);
	vec_free(&pins);
	return err;
}

int subject_open_empty(struct subject *subject, const struct object *like)
{
	struct empty_shape shape = { .type = bpf_program__type(like->program),
				     .attach_type =
					     bpf_program__expected_attach_type(like->program) };

	subject->netns_fd = netns_enter_new();
	if (subject->netns_fd < 0)
		return subject->netns_fd;
	subject->prog_fd = empty_load(&shape);
	if (subject->prog_fd < 0)
		return log_err(subject->prog_fd,
			       "cannot load an empty %s program as the baseline: %s",
			       like->target->type, strerror(-subject->prog_fd));
	return 0;
}

/*
 * For each call that repeats, the kernel adds an XDP program to the machine's XDP dispatcher and
 * takes it out again. That patches kernel text and waits for RCU twice, for 12 ms or more. A
 * program that is attached stays in the dispatcher, so each goes on its namespace's loopback, where
 * nothing arrives.
 */
bool subject_allow_repeats(struct subject *subject)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = XDP_FLAGS_SKB_MODE);

	if (netns_enter(subject->netns_fd))
		return false;
	subject->link_fd = bpf_link_create(subject->prog_fd, LOOPBACK_IFINDEX, BPF_XDP, &options);
	if (subject->link_fd < 0)
		log_debug("cannot attach to the private loopback: %s", strerror(-subject->link_fd));
	return subject->link_fd >= 0;
}

void subject_renew(struct subject *subject)
{
	AUTO(bpf_object__closep) struct bpf_object *copy = NULL;
	int fd;

	if (subject->cannot_copy)
		return;
	fd = object_load_copy(subject->object, &copy);
	if (fd >= 0 && subject->link_fd >= 0)
		fd = bpf_link_update(subject->link_fd, fd, NULL) ?: fd;
	if (fd < 0) {
		log_debug("%s stays where it was loaded: %s", subject->object->path, strerror(-fd));
		subject->cannot_copy = true;
		return;
	}
	bpf_object__close(subject->copy);
	subject->copy = take_ptr(copy);
	subject->prog_fd = fd;
}

void subject_clear(struct subject *subject)
{
	fd_close(&subject->link_fd);
	if (!subject->object)
		fd_close(&subject->prog_fd);
	bpf_object__close(take_ptr(subject->copy));
	fd_close(&subject->netns_fd);
}
