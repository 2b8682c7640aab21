// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/attach.h"

#include <bpf/bpf.h>

#include "fentry.skel.h"
#include "host/caps.h"
#include "method/fentry/try.h"

/* The skeleton's own arrays only stand in for those that the copy works on. */
static int map_of_copy(const struct fentry_arrays *arrays, int fd)
{
	const struct fentry_bpf *skeleton = arrays->object->skeleton;

	for (enum store_map map = 0; arrays->store.created && map < STORE_MAPS; map++) {
		if (fd == bpf_map__fd(store_placeholder(skeleton->obj, map)))
			return arrays->store.fds[map];
	}
	if (fd == bpf_map__fd(skeleton->maps.states))
		return arrays->sparse ? arrays->sparse->fd : arrays->states.fd;
	if (fd == bpf_map__fd(skeleton->maps.templates))
		return arrays->states.fd;
	if (fd == bpf_map__fd(skeleton->maps.cells))
		return arrays->cells.fd;
	if (fd == bpf_map__fd(skeleton->maps.site_args) && arrays->args.base)
		return arrays->args.fd;
	return fd == bpf_map__fd(skeleton->maps.sites) ? arrays->sites.fd : fd;
}

void fentry_patch(struct bpf_insn *insns, size_t count, const __u64 patches[static PATCH_COUNT])
{
	for (struct bpf_insn *insn = insns; insn + 1 < insns + count; insn++) {
		__u64 which = ((__u64)insn[1].imm << 32 | (__u32)insn->imm) - FENTRY_PATCH_MARK;

		if (insn->code != (BPF_LD | BPF_DW) || insn->src_reg || which >= PATCH_COUNT)
			continue;
		insn[0].imm = (__s32)patches[which];
		insn[1].imm = 0;
		if (which == PATCH_PREEMPT_COUNT && patches[which])
			insn->src_reg = BPF_PSEUDO_BTF_ID;
	}
}

static int load_copy(const struct fentry_arrays *arrays, const struct bpf_program *program,
		     const __u64 *patches, const struct fentry_place *place)
{
	size_t count = bpf_program__insn_cnt(program);
	AUTO_FREE struct bpf_insn *insns =
		xmemdup(bpf_program__insns(program), count * sizeof(*insns));

	for (struct bpf_insn *insn = insns; insn < insns + count; insn++) {
		if (insn->code == (BPF_LD | BPF_DW) && insn->src_reg == BPF_PSEUDO_MAP_FD)
			insn->imm = map_of_copy(arrays, insn->imm);
	}
	fentry_patch(insns, count, patches);
	return fentry_load(bpf_program__name(program), bpf_program__expected_attach_type(program),
			   insns, count, place->target_fd, place->btf_id);
}

static int hook_load(const struct fentry_arrays *arrays, const struct bpf_program *program,
		     const struct fentry_place *place)
{
	const struct fentry_object *object = arrays->object;
	const __u64 patches[PATCH_COUNT] = {
		[PATCH_SITE] = place->site,
		[PATCH_FIRST_STATE] = fentry_state_key(arrays, place->site, 0),
		[PATCH_GUARD] = place->guard,
		[PATCH_SAMPLED] = object->settings.sampled,
		[PATCH_CPU_LIMIT] = object->settings.cpu_limit,
		[PATCH_FUNCS] = place->funcs,
		[PATCH_MIGRATION_OFFSET] = object->migration_offset,
		[PATCH_PREEMPT_COUNT] = object->store->settings.task.preempt_btf_id,
		[PATCH_RET_SLOT] = place->ret_slot,
		[PATCH_DEVICE] = place->device,
	};

	return load_copy(arrays, program, patches, place);
}

/* Takes `prog_fd`, which may be an error. */
static int hook_attach(int prog_fd, struct fentry_hook *hook)
{
	AUTO_CLOSE int fd = prog_fd;
	struct bpf_prog_info info;
	int err = fd < 0 ? fd : prog_read_info(fd, &info);

	if (err)
		return err;
	hook->link_fd = bpf_raw_tracepoint_open(NULL, fd);
	if (hook->link_fd < 0)
		return hook->link_fd;
	hook->prog_id = info.id;
	if (!caps_have(NEED_SYS_ADMIN))
		hook->prog_fd = take_fd(fd);
	return 0;
}

int fentry_attach(const struct fentry_arrays *arrays, const struct fentry_place *place,
		  struct fentry_pair *pair)
{
	const struct fentry_object *object = arrays->object;
	const struct fentry_settings *settings = &object->settings;
	bool needs_exit = settings->value_count || settings->by_ret || object->store->by[BY_RET] ||
			  settings->trace;
	/* Loading takes milliseconds, for which the target should not pay for half a pair. */
	AUTO_CLOSE int entry_fd = hook_load(arrays, object->entry, place);
	int err = entry_fd < 0 ? entry_fd : 0;

	/* The exit comes first and goes last, so that no run is opened that cannot be closed. */
	if (!err && needs_exit)
		err = hook_attach(hook_load(arrays, object->exit, place), &pair->exit);
	err = err ?: hook_attach(take_fd(entry_fd), &pair->entry);
	if (err)
		fentry_detach(pair);
	return err;
}

void fentry_detach(struct fentry_pair *pair)
{
	fd_close(&pair->entry.link_fd);
	fd_close(&pair->entry.prog_fd);
	fd_close(&pair->exit.link_fd);
	fd_close(&pair->exit.prog_fd);
	*pair = FENTRY_DETACHED;
}

struct bpf_prog_info fentry_hook_info(const struct fentry_hook *hook)
{
	AUTO_CLOSE int fd =
		hook->prog_id && hook->prog_fd < 0 ? bpf_prog_get_fd_by_id(hook->prog_id) : -1;
	struct bpf_prog_info info = {};

	if (fd >= 0 || hook->prog_fd >= 0)
		prog_read_info(fd >= 0 ? fd : hook->prog_fd, &info);
	return info;
}
