// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/survey.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/file.h"

DEFINE_CLEANUP(DIR *, closedir)

/* How a call of bpf_throw() looks in a dumped program. */
struct throw_call {
	bool exists;
	bool known;
	__s32 distance; /* from __bpf_call_base, where the JIT takes near calls */
	__s32 btf_id; /* where it takes far ones */
};

struct prog_survey {
	bool has_links;
	bool has_arrays;
	bool has_owners;
	bool has_throw;
	struct prog_links links;
	struct prog_ids in_arrays;
	struct prog_ids refused;
	VEC(struct prog_owner) owners;
	struct throw_call throw_call;
	/* The programs of one object have neighbouring ids and share their BTF. */
	struct btf *btf;
	__u32 btf_id;
};

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const __u32 *)a, *(const __u32 *)b);
}

void prog_ids_sort(struct prog_ids *ids)
{
	size_t kept = 0;

	vec_sort(ids, compare_ids);
	vec_for(id, ids) {
		if (!kept || ids->items[kept - 1] != *id)
			ids->items[kept++] = *id;
	}
	ids->count = kept;
}

bool prog_ids_have(const struct prog_ids *ids, __u32 id)
{
	return ids->count && bsearch(&id, ids->items, ids->count, sizeof(id), compare_ids);
}

void prog_ids_clear(struct prog_ids *ids)
{
	vec_free(ids);
}

struct prog_survey *prog_survey_new(void)
{
	return xcalloc(1, sizeof(struct prog_survey));
}

void prog_survey_free(struct prog_survey *survey)
{
	vec_free(&survey->links);
	vec_free(&survey->in_arrays);
	vec_free(&survey->refused);
	vec_free(&survey->owners);
	btf__free(survey->btf);
	free(survey);
}

struct prog_ids *prog_survey_refused(struct prog_survey *survey)
{
	return &survey->refused;
}

char *prog_survey_describe_refused(const struct prog_survey *survey)
{
	size_t count = survey->refused.count;
	AUTO_FREE char *others = count > 1 ? xasprintf(" and %zu more", count - 1) : NULL;

	if (!count)
		return NULL;
	return xasprintf(
		"a security policy, such as SELinux's, hides program %u%s, left out here; allow bpfprof to open it",
		survey->refused.items[0], others ?: "");
}

const struct prog_links *prog_survey_links(struct prog_survey *survey)
{
	for (__u32 id = 0; !survey->has_links && !bpf_link_get_next_id(id, &id);) {
		AUTO_CLOSE int fd = bpf_link_get_fd_by_id(id);
		struct bpf_link_info info = {};
		__u32 size = sizeof(info);

		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ||
		    info.type != BPF_LINK_TYPE_TRACING)
			continue;
		*vec_push(&survey->links) = (struct prog_link){
			.prog_id = info.prog_id,
			.target_id = info.tracing.target_obj_id,
			.target_btf_id = info.tracing.target_btf_id,
			/* Only an freplace program is loaded without an attach type. */
			.replaces = !info.tracing.attach_type,
		};
	}
	survey->has_links = true;
	return &survey->links;
}

/* A descriptor if the map is a program array, else -1. */
static int open_array(__u32 map_id, __u32 *entries)
{
	AUTO_CLOSE int fd = bpf_map_get_fd_by_id(map_id);
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ||
	    info.type != BPF_MAP_TYPE_PROG_ARRAY)
		return -1;
	*entries = info.max_entries;
	return take_fd(fd);
}

bool prog_map_is_array(__u32 map_id)
{
	__u32 entries;
	AUTO_CLOSE int fd = open_array(map_id, &entries);

	return fd >= 0;
}

bool prog_survey_in_array(struct prog_survey *survey, __u32 id)
{
	if (survey->has_arrays)
		return prog_ids_have(&survey->in_arrays, id);
	for (__u32 map_id = 0; !bpf_map_get_next_id(map_id, &map_id);) {
		__u32 entries = 0;
		AUTO_CLOSE int fd = open_array(map_id, &entries);

		for (__u32 key = 0, member; key < entries; key++) {
			if (!bpf_map_lookup_elem(fd, &key, &member))
				*vec_push(&survey->in_arrays) = member;
		}
	}
	prog_ids_sort(&survey->in_arrays);
	survey->has_arrays = true;
	return prog_ids_have(&survey->in_arrays, id);
}

static void add_owner(struct prog_survey *survey, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	AUTO(closedirp) DIR *fds = opendir(path);
	struct prog_owner owner = { .pid = pid };

	for (struct dirent *entry; fds && (entry = readdir(fds));) {
		AUTO_FREE char *info = NULL;
		char text[32] = "";

		if (readlinkat(dirfd(fds), entry->d_name, text, sizeof(text) - 1) < 0 ||
		    (strcmp(text, "anon_inode:bpf-prog") != 0 &&
		     strcmp(text, "anon_inode:bpf_link") != 0))
			continue;
		info = xasprintf("/proc/%d/fdinfo/%s", pid, entry->d_name);
		if (file_read_field(text, sizeof(text), info, "prog_id") ||
		    (!owner.comm[0] &&
		     file_read_line(owner.comm, sizeof(owner.comm), "/proc/%d/comm", pid)))
			continue;
		owner.prog_id = strtoul(text, NULL, 10);
		/* A profiler holds what it looks at, and owns none of it. */
		if (strcmp(owner.comm, "bpfprof") != 0)
			*vec_push(&survey->owners) = owner;
	}
}

const struct prog_owner *prog_survey_owner(struct prog_survey *survey, __u32 id)
{
	AUTO(closedirp) DIR *proc = survey->has_owners ? NULL : opendir("/proc");

	/* The kernel lists processes by ascending pid. */
	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid())
			add_owner(survey, pid);
	}
	survey->has_owners = true;
	vec_for(owner, &survey->owners) {
		if (owner->prog_id == id)
			return owner;
	}
	return NULL;
}

const struct btf *prog_survey_btf(struct prog_survey *survey, __u32 btf_id)
{
	if (btf_id != survey->btf_id) {
		btf__free(survey->btf);
		survey->btf = btf_id ? btf__load_from_kernel_by_id(btf_id) : NULL;
		survey->btf_id = btf_id;
	}
	return survey->btf;
}

static struct throw_call find_throw(void)
{
	AUTO(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
	struct throw_call call = { .exists = !symbols };
	__u64 address = 0;
	__u64 base = 0;
	struct btf *kernel;
	char line[1024];

	while (symbols && !(call.exists && base) && fgets(line, sizeof(line), symbols)) {
		const char *name = strrchr(line, ' ') ?: line;

		if (!strcmp(name, " __bpf_call_base\n"))
			base = strtoull(line, NULL, 16);
		if (!strcmp(name, " bpf_throw\n")) {
			address = strtoull(line, NULL, 16);
			call.exists = true;
		}
	}
	if (!address || !base)
		return call;
	kernel = btf__load_vmlinux_btf();
	call.known = kernel != NULL;
	call.distance = (__s32)(address - base);
	call.btf_id = kernel ? btf__find_by_name_kind(kernel, "bpf_throw", BTF_KIND_FUNC) : 0;
	btf__free(kernel);
	return call;
}

bool prog_survey_may_throw(struct prog_survey *survey, __s32 imm)
{
	const struct throw_call *call = &survey->throw_call;

	if (!survey->has_throw)
		survey->throw_call = find_throw();
	survey->has_throw = true;
	return call->exists &&
	       (!call->known || !imm || imm == call->distance || imm == call->btf_id);
}
