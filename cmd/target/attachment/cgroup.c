// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The programs on cgroups. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "host/cgroups.h"
#include "target/attachment/sources.h"

/* Attach types that older headers lack: five in a row, from BPF_CGROUP_UNIX_CONNECT on. */
#define FIRST_UNIX_HOOK 49
#define UNIX_HOOKS 5

#define HOOK(type) (1ULL << BPF_CGROUP_##type)
#define HOOKS_4_AND_6(before, after) (HOOK(before##4_##after) | HOOK(before##6_##after))

/* Its attach types, as bits. Asking each of thousands of groups about all would take seconds. */
static __u64 hooks_of(enum bpf_prog_type type)
{
	switch (type) {
	case BPF_PROG_TYPE_CGROUP_SKB:
		return HOOK(INET_INGRESS) | HOOK(INET_EGRESS);
	case BPF_PROG_TYPE_CGROUP_SOCK:
		return HOOK(INET_SOCK_CREATE) | HOOK(INET_SOCK_RELEASE) |
		       HOOKS_4_AND_6(INET, POST_BIND);
	case BPF_PROG_TYPE_CGROUP_SOCK_ADDR:
		return HOOKS_4_AND_6(INET, BIND) | HOOKS_4_AND_6(INET, CONNECT) |
		       HOOKS_4_AND_6(INET, GETPEERNAME) | HOOKS_4_AND_6(INET, GETSOCKNAME) |
		       HOOKS_4_AND_6(UDP, SENDMSG) | HOOKS_4_AND_6(UDP, RECVMSG) |
		       ((1ULL << UNIX_HOOKS) - 1) << FIRST_UNIX_HOOK;
	case BPF_PROG_TYPE_SOCK_OPS:
		return HOOK(SOCK_OPS);
	case BPF_PROG_TYPE_CGROUP_DEVICE:
		return HOOK(DEVICE);
	case BPF_PROG_TYPE_CGROUP_SYSCTL:
		return HOOK(SYSCTL);
	case BPF_PROG_TYPE_CGROUP_SOCKOPT:
		return HOOK(GETSOCKOPT) | HOOK(SETSOCKOPT);
	case BPF_PROG_TYPE_LSM:
		return 1ULL << BPF_LSM_CGROUP;
	default:
		return 0;
	}
}

bool attaches_to_cgroups(enum bpf_prog_type type)
{
	return hooks_of(type);
}

const char *attach_type_name(unsigned int attach_type)
{
	static const char *const unix_hooks[UNIX_HOOKS] = {
		"cgroup_unix_connect",	   "cgroup_unix_sendmsg",     "cgroup_unix_recvmsg",
		"cgroup_unix_getpeername", "cgroup_unix_getsockname",
	};

	if (attach_type - FIRST_UNIX_HOOK < UNIX_HOOKS)
		return unix_hooks[attach_type - FIRST_UNIX_HOOK];
	return libbpf_bpf_attach_type_str(attach_type) ?: "unknown";
}

int attachments_query(int target, unsigned int attach_type, struct prog_ids *ids)
{
	/* With too little room the kernel gives the count, and one more pass has that much. */
	for (__u32 room = 1;;) {
		AUTO_FREE __u32 *found = xcalloc(room, sizeof(*found));
		AUTO_FREE __u32 *flags = xcalloc(room, sizeof(*flags));
		/* BPF_LSM_CGROUP needs room for the flags, which older kernels refuse. */
		LIBBPF_OPTS(bpf_prog_query_opts, query, .prog_ids = found, .prog_cnt = room,
			    .prog_attach_flags = attach_type == BPF_LSM_CGROUP ? flags : NULL);
		int err = bpf_prog_query_opts(target, attach_type, &query);

		if (query.prog_cnt > room) {
			room = query.prog_cnt;
			continue;
		}
		for (__u32 i = 0; !err && i < query.prog_cnt; i++)
			*vec_push(ids) = found[i];
		return err;
	}
}

static void add_hook(int fd, const struct cgroup *cgroup, unsigned int hook,
		     struct attachments *all)
{
	AUTO(prog_ids_clear) struct prog_ids ids = {};

	attachments_query(fd, hook, &ids);
	vec_for(id, &ids)
		*vec_push(all) = (struct attachment){ *id, AT_CGROUP,
						      .where = xasprintf("%s:%s", cgroup->path,
									 attach_type_name(hook)) };
}

void attachments_of_cgroups(enum bpf_prog_type type, struct attachments *all)
{
	AUTO(cgroups_clear) struct cgroups cgroups = {};

	if (hooks_of(type))
		cgroups_update(&cgroups);
	vec_for(cgroup, &cgroups) {
		AUTO_FREE char *path = xasprintf("%s%s", cgroups.mount, cgroup->path);
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		for (__u64 hooks = hooks_of(type); fd >= 0 && hooks; hooks &= hooks - 1)
			add_hook(fd, cgroup, __builtin_ctzll(hooks), all);
	}
}
