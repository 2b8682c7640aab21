// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/loaded.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>

#include "bench/like/like.h"
#include "bench/netns.h"
#include "bench/setup.h"
#include "method/empty.h"

int loaded_enter(struct loaded_prog *prog, struct object *object)
{
	prog->object = object;
	prog->netns_fd = netns_enter_new();
	if (prog->netns_fd < 0)
		return prog->netns_fd;
	return object->file->host_address ? netns_set_address(object->file->host_address) : 0;
}

int loaded_set_up(struct loaded_prog *prog, const char *setup, bool quiet)
{
	const struct object_file *file = prog->object->file;
	struct pins pins = {};
	int err;

	prog->prog_fd = bpf_program__fd(prog->object->program);
	object_list_pins(prog->object, &pins);
	err = file->like ? like_fill(file->like, prog->object) : 0;
	if (!err && setup)
		err = setup_run(setup, file->path, &pins, quiet);
	err = err ?: maps_open(&prog->maps, &pins, prog->prog_fd);
	if (!err && file->like)
		like_add_notes(file->like, &prog->maps, &prog->object->target->notes);
	vec_free(&pins);
	return err;
}

int loaded_open(struct loaded_prog *prog, struct object *object, const char *setup, bool quiet)
{
	struct notes *notes = &object->target->notes;
	int err = loaded_enter(prog, object) ?: object_parse(object) ?: object_load(object);

	for_each_part(part, object) {
		const struct object_file *file = part->file;

		err = err ?: runnable_check_helpers(part->bpf, file->path, notes);
		if (!err && object->runnable->type == BPF_PROG_TYPE_SOCKET_FILTER)
			err = runnable_check_socket(part->bpf, file->path, &file->type, notes);
		if (err)
			return err;
		settings_note_zeros(&file->settings, part->bpf, notes);
	}
	return loaded_set_up(prog, setup, quiet);
}

int loaded_open_empty(struct loaded_prog *prog, const struct object *like)
{
	struct empty_shape shape = { .type = bpf_program__type(like->program),
				     .attach_type =
					     bpf_program__expected_attach_type(like->program) };

	prog->netns_fd = netns_enter_new();
	if (prog->netns_fd < 0)
		return prog->netns_fd;
	prog->prog_fd = empty_load(&shape);
	if (prog->prog_fd < 0)
		return log_err(prog->prog_fd, "cannot load an empty %s program as the baseline: %s",
			       like->target->type, strerror(-prog->prog_fd));
	return 0;
}

/*
 * For each call that repeats, the kernel adds an XDP program to the machine's XDP dispatcher and
 * takes it out again. That patches kernel text and waits for RCU twice, for 12 ms or more. A
 * program that is attached stays in the dispatcher, so each goes on its namespace's loopback, where
 * nothing arrives.
 */
bool loaded_allow_repeats(struct loaded_prog *prog)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = XDP_FLAGS_SKB_MODE);

	if (netns_enter(prog->netns_fd))
		return false;
	prog->link_fd = bpf_link_create(prog->prog_fd, LOOPBACK_IFINDEX, BPF_XDP, &options);
	if (prog->link_fd < 0)
		log_debug("cannot attach to the private loopback: %s", strerror(-prog->link_fd));
	return prog->link_fd >= 0;
}

void loaded_clear(struct loaded_prog *prog)
{
	fd_close(&prog->link_fd);
	if (!prog->object)
		fd_close(&prog->prog_fd);
	maps_clear(&prog->maps);
	fd_close(&prog->netns_fd);
}
