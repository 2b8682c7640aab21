// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/select.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fnmatch.h>
#include <net/if.h>

#include "base/text.h"
#include "host/caps.h"
#include "host/processes.h"
#include "target/attachment/sources.h"
#include "target/prog/describe.h"

#define SEE_LIST "see 'bpfprof prog list'"

/* A selector, with what could be looked up ahead. */
struct test {
	const struct prog_selector *selector;
	struct prog_ids ids; /* of `id`, `pinned` and `dev` */
	enum bpf_prog_type type;
	bool met;
};

struct selection {
	struct prog_scan *scan;
	enum demand demand;
	bool has_command;
	unsigned int kinds; /* a bit for each kind that was given */
	VEC(struct test) tests;
};

static const char *const keywords[SELECT_KINDS] = {
	[SELECT_ID] = "id",	    [SELECT_TAG] = "tag",   [SELECT_NAME] = "name",
	[SELECT_PINNED] = "pinned", [SELECT_TYPE] = "type", [SELECT_DEV] = "dev",
	[SELECT_OWNER] = "owner",   [SELECT_ALL] = "all",
};

static int prepare_type(struct test *test)
{
	static const struct {
		const char *name;
		enum bpf_prog_type type;
	} aliases[] = {
		{ "tc", BPF_PROG_TYPE_SCHED_CLS },
		{ "socket", BPF_PROG_TYPE_SOCKET_FILTER },
		{ "freplace", BPF_PROG_TYPE_EXT },
		{ "raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT },
	};
	struct text_hint hint = { .word = test->selector->text };

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		test->type = aliases[i].type;
		if (!strcasecmp(aliases[i].name, hint.word))
			return 0;
	}
	for (test->type = 1; test->type < PROG_TYPE_LIMIT; test->type++) {
		if (!strcasecmp(prog_type_name(test->type), hint.word))
			return 0;
		text_hint_offer(&hint, prog_type_name(test->type));
	}
	if (hint.best)
		return log_err(-EUSAGE, "'%s' is no program type; did you mean '%s'?", hint.word,
			       hint.best);
	return log_err(-EUSAGE, "'%s' is no program type; 'bpfprof prog list' shows those in use",
		       hint.word);
}

/* The id of a pinned program, or of the program of a pinned link. */
static int read_pinned_id(int fd, __u32 *id)
{
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	union {
		struct bpf_prog_info prog;
		struct bpf_link_info link;
	} info;
	__u32 size = sizeof(info);
	char kind[32] = "";
	int err;

	memset(&info, 0, sizeof(info));
	if (readlink(path, kind, sizeof(kind) - 1) > 0 && strstr(kind, "bpf-map"))
		return -EINVAL;
	err = bpf_obj_get_info_by_fd(fd, &info, &size);
	*id = strstr(kind, "link") ? info.link.prog_id : info.prog.id;
	return err;
}

static int prepare_pinned(const struct selection *selection, struct test *test)
{
	const char *path = test->selector->text;
	AUTO_CLOSE int fd = bpf_obj_get(path);
	__u32 id;

	if (fd == -ENOENT && !selection->demand)
		return 0;
	if (fd == -ENOENT)
		return log_err(fd, "nothing is pinned at %s; check the path, or " SEE_LIST, path);
	if (fd == -EACCES && !access(path, R_OK | W_OK))
		return log_err(fd, "%s is not a pinned program; pins are on a BPF file system",
			       path);
	if (fd < 0)
		return log_err(fd, "cannot open the pin %s: %s; check its path and permissions",
			       path, strerror(-fd));
	if (read_pinned_id(fd, &id))
		return log_err(-EINVAL, "%s is a pinned map, not a program; " SEE_LIST, path);
	*vec_push(&test->ids) = id;
	return 0;
}

/* Its XDP, tc, tcx and netkit programs, and the freplace programs on those. */
static int find_on_interface(struct prog_scan *scan, unsigned int ifindex, struct prog_ids *ids)
{
	AUTO(attachments_clear) struct attachments found = {};
	int err = attachments_of_interface(ifindex, &found);

	vec_for(attachment, &found)
		*vec_push(ids) = attachment->prog_id;
	prog_ids_sort(ids);
	vec_for(link, prog_scan_links(scan)) {
		if (link->replaces && prog_ids_have(ids, link->target_id)) {
			*vec_push(ids) = link->prog_id;
			prog_ids_sort(ids);
		}
	}
	return err;
}

static int prepare_dev(const struct selection *selection, struct test *test)
{
	const char *name = test->selector->text;
	unsigned int ifindex = if_nametoindex(name);
	int err;

	if (!ifindex && selection->demand)
		return log_err(
			-ENODEV,
			"no interface is called '%s' in this network namespace; see 'ip link'",
			name);
	err = ifindex ? find_on_interface(selection->scan, ifindex, &test->ids) : 0;
	if (err == -EPERM && caps_require(NEED_NET_ADMIN, "finding an interface's programs"))
		return err;
	return err ? log_err(err, "cannot find the programs on %s: %s", name, strerror(-err)) : 0;
}

static int prepare_owner(const struct selection *selection, const struct prog_selector *selector)
{
	if (selection->demand && selector->id &&
	    !process_read((pid_t)selector->id, &(struct process){}))
		return log_err(-ESRCH, PROG_NO_SUCH_OWNER, selector->id);
	return caps_require(NEED_SYS_PTRACE, "finding the owners of programs");
}

static int prepare(const struct selection *selection, struct test *test)
{
	switch (test->selector->kind) {
	case SELECT_ID:
		*vec_push(&test->ids) = test->selector->id;
		return 0;
	case SELECT_PINNED:
		return prepare_pinned(selection, test);
	case SELECT_DEV:
		return prepare_dev(selection, test);
	case SELECT_OWNER:
		return prepare_owner(selection, test->selector);
	default:
		return 0;
	}
}

static bool is_owner(const struct prog_selector *selector, struct owner owner)
{
	if (owner.pin_id)
		return !fnmatch(selector->text, owner.pin_dir, 0);
	if (selector->id || !owner.pid)
		return selector->id && owner.pid == (pid_t)selector->id;
	/* The kernel cuts a process's name after 15 characters. */
	return !fnmatch(selector->text, owner.comm, 0) ||
	       !strncmp(selector->text, owner.comm, sizeof(owner.comm) - 2);
}

static bool passes(struct prog_scan *scan, const struct test *test,
		   const struct bpf_prog_info *info, const char *name)
{
	const struct prog_selector *selector = test->selector;
	char tag[17];

	switch (selector->kind) {
	case SELECT_TAG:
		prog_format_tag(info, tag);
		return !strcmp(tag, selector->tag);
	case SELECT_NAME:
		/* Other tools show the name as the kernel cut it. */
		return !fnmatch(selector->text, name, 0) || !strcmp(selector->text, info->name);
	case SELECT_TYPE:
		return info->type == test->type;
	case SELECT_OWNER:
		return is_owner(selector, prog_scan_owner(scan, info->id,
							  !selector->id && *selector->text == '/'));
	case SELECT_ALL:
		return true;
	default:
		return prog_ids_have(&test->ids, info->id);
	}
}

bool prog_selector_is_exact(const struct prog_selector *selector)
{
	if (selector->kind == SELECT_NAME)
		return !text_is_glob(selector->text);
	return selector->kind == SELECT_ID || selector->kind == SELECT_TAG ||
	       selector->kind == SELECT_PINNED;
}

static int consider(struct selection *selection, __u32 id, struct prog_matches *matches)
{
	struct prog_match match = { .id = id };
	AUTO_FREE char *name = NULL;
	AUTO_CLOSE int fd = -1;
	struct bpf_prog_info info;
	unsigned int kinds = 0;
	int err;

	vec_for(test, &selection->tests) {
		if (test->selector->kind == SELECT_PINNED && prog_ids_have(&test->ids, id))
			match.pin = test->selector->text;
	}
	fd = prog_open(&(struct prog){ .id = id, .pin = (char *)match.pin });
	if (fd == -ENOENT)
		return 0;
	/* A security module may guard single programs, which must not hide all others. */
	if (fd == -EACCES && !(selection->kinds & (1U << SELECT_ID | 1U << SELECT_PINNED))) {
		*vec_push(prog_scan_refused(selection->scan)) = id;
		return 0;
	}
	err = fd < 0 ? fd : prog_read_info(fd, &info);
	if (err)
		return log_err(err, "cannot open program %u: %s%s", id, strerror(-err),
			       err == -EPERM
				       ? "; that takes CAP_SYS_ADMIN outside any user namespace"
				       : "");
	match.loaded_ns = info.load_time;
	name = selection->kinds & 1U << SELECT_NAME ? prog_whole_name(selection->scan, fd, &info)
						    : xstrdup(info.name);
	vec_for(test, &selection->tests) {
		if (!passes(selection->scan, test, &info, name))
			continue;
		test->met = true;
		kinds |= 1U << test->selector->kind;
		match.named |= prog_selector_is_exact(test->selector);
	}
	if (kinds == selection->kinds &&
	    (match.named || strncmp(name, PROG_OWN_PREFIX, strlen(PROG_OWN_PREFIX)) != 0))
		*vec_push(matches) = match;
	return 0;
}

/* Where a selector gives ids, no other program is opened. */
static int find_candidates(const struct selection *selection, struct prog_ids *ids)
{
	static const enum selector_kind direct[] = { SELECT_PINNED, SELECT_ID, SELECT_DEV };
	__u32 id = 0;
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(direct); i++) {
		if (!(selection->kinds & 1U << direct[i]))
			continue;
		vec_for(test, &selection->tests) {
			for (size_t n = 0; test->selector->kind == direct[i] && n < test->ids.count;
			     n++)
				*vec_push(ids) = test->ids.items[n];
		}
		prog_ids_sort(ids);
		return 0;
	}
	while (!(err = bpf_prog_get_next_id(id, &id)))
		*vec_push(ids) = id;
	if (err == -ENOENT)
		return 0;
	return log_err(err, "cannot list BPF programs: %s%s", strerror(-err),
		       err == -EPERM ? "; run as root outside any user namespace or sandbox" : "");
}

static int check_met(const struct selection *selection, const struct prog_matches *matches)
{
	unsigned int kinds = selection->kinds & ~(1U << SELECT_ALL);

	if (kinds & (kinds - 1))
		return matches->count
			       ? 0
			       : log_err(-ENOENT,
					 "no loaded program fits all the selectors, which narrow each other; " SEE_LIST);
	vec_for(test, &selection->tests) {
		const struct prog_selector *selector = test->selector;

		if (selector->kind == SELECT_ALL ||
		    (matches->count && (test->met || !prog_selector_is_exact(selector))))
			continue;
		if (selector->kind == SELECT_DEV)
			return log_err(-ENOENT, "no BPF program is attached to %s; " SEE_LIST,
				       selector->text);
		return log_err(-ENOENT, "no loaded program has the %s %s; " SEE_LIST "%s",
			       keywords[selector->kind], selector->text,
			       selector->kind == SELECT_NAME && selection->has_command
				       ? ", or give a pattern, which waits for what COMMAND loads"
				       : "");
	}
	return matches->count ? 0 : log_err(-ENOENT, "no BPF program is loaded; load one first");
}

static void selection_clear(struct selection *selection)
{
	vec_for(test, &selection->tests)
		prog_ids_clear(&test->ids);
	vec_free(&selection->tests);
}

static int prepare_all(struct selection *selection, const struct args *args)
{
	int err = 0;

	/* A wrong command line is reported before a lack of privileges. */
	vec_for(selector, &args->progs) {
		struct test *test = vec_push(&selection->tests);

		test->selector = selector;
		selection->kinds |= 1U << selector->kind;
		if (!err && selector->kind == SELECT_TYPE)
			err = prepare_type(test);
	}
	if (!err && selection->kinds & 1U << SELECT_PINNED)
		err = caps_require(NEED_BPF, "looking at a pinned program");
	else if (!err)
		err = caps_require(NEED_SYS_ADMIN, "finding a BPF program other than by its pin");
	vec_for(test, &selection->tests)
		err = err ?: prepare(selection, test);
	return err;
}

int prog_select(struct prog_scan *scan, const struct args *args, enum demand demand,
		struct prog_matches *matches)
{
	AUTO(selection_clear)
	struct selection selection = { .scan = scan, .demand = demand, .has_command = args->argv };
	AUTO(prog_ids_clear) struct prog_ids candidates = {};
	int err = prepare_all(&selection, args) ?: find_candidates(&selection, &candidates);

	vec_for(id, &candidates)
		err = err ?: consider(&selection, *id, matches);
	return err ?: (demand == DEMAND_MATCHES ? check_met(&selection, matches) : 0);
}

void prog_matches_clear(struct prog_matches *matches)
{
	vec_free(matches);
}

int prog_matching_ids(struct prog_scan *scan, const struct args *args, struct prog_ids *ids)
{
	AUTO(prog_matches_clear) struct prog_matches matches = {};
	int err = prog_select(scan, args, DEMAND_NOTHING, &matches);

	vec_for(match, &matches)
		*vec_push(ids) = match->id;
	return err;
}
