// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/prog.h"

#include <errno.h>
#include <fnmatch.h>
#include <net/if.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/caps.h"
#include "target/prog/describe.h"
#include "target/prog/select.h"

/*
 * Loaders test the kernel with programs that last a moment, and libxdp attaches an freplace program
 * to one of those, which a probe would make fail. So a program is left alone while it is this new.
 */
#define SETTLING_NS (10 * NS_PER_MS)

static void detail_free(void *data)
{
	struct prog_detail *detail = data;

	prog_release(detail->prog);
	free(detail);
}

static struct target *add_target(struct targets *targets, struct prog *prog, size_t index)
{
	const struct prog_func *func = &prog->funcs.items[index];
	struct target *target =
		targets_add(targets, index ? &subprog_kind : &prog_kind, func->name);
	struct prog_detail detail = { .prog = prog, .func = index };

	prog->users++;
	target->detail = xmemdup(&detail, sizeof(detail));
	target->detail_free = detail_free;
	target->id = prog->id;
	target->attach_info = &prog->attach_info;
	target->extends = prog->replaces;
	target->type = xstrdup(prog_type_name(prog->type));
	target->prog = index ? xstrdup(prog->name) : NULL;
	memcpy(target->tag, prog->tag, sizeof(target->tag));
	/* An freplace program that takes only the context stands for a whole program. */
	if (prog->extends && func->arg_count == 1)
		target->verdict_type = prog_type_name(prog->extends);
	if (prog->offloaded)
		target->error = xstrdup("it runs on a network card, so it costs no CPU time");
	if (func->makes_tail_calls)
		notes_add(&target->notes, NOTE_INCLUDES_TAIL_CALLS,
			  "its cost includes the programs that it tail-calls");
	if (!index && prog->tail_call_target)
		notes_add(&target->notes, NOTE_TAIL_CALL_TARGET, PROG_IN_ARRAY_NOTE);
	return target;
}

static int add_match(struct prog_scan *scan, const struct prog_match *match,
		     struct targets *targets)
{
	AUTO_CLOSE int fd = prog_open(&(struct prog){ .id = match->id, .pin = (char *)match->pin });
	AUTO(prog_releasep) struct prog *prog = NULL;
	int err = fd < 0 ? fd : prog_describe(scan, fd, &prog);

	if (err == -ENOENT)
		return err;
	if (err)
		return log_err(err, "cannot look at program %u: %s", match->id, strerror(-err));
	prog->pin = xstrdup(match->pin);
	add_target(targets, prog, 0)->named = match->named;
	return 0;
}

int prog_add_target(struct prog_scan *scan, __u32 id, struct targets *targets)
{
	return add_match(scan, &(struct prog_match){ .id = id }, targets);
}

static struct target *find_target(const struct targets *targets, __u32 id, size_t func)
{
	/* It is most likely among the latest. */
	for (size_t i = targets->count; i--;) {
		struct target *target = targets->items[i];

		if (target->id == id && target->detail_free == detail_free &&
		    ((struct prog_detail *)target->detail)->func == func)
			return target;
	}
	return NULL;
}

void prog_add_subprogs(const struct target *parent, const char *glob, struct targets *targets)
{
	struct prog *prog = ((struct prog_detail *)parent->detail)->prog;

	for (size_t i = 1; i < prog->funcs.count; i++) {
		struct target *target;

		if (fnmatch(glob, prog->funcs.items[i].name, 0))
			continue;
		target = find_target(targets, prog->id, i) ?: add_target(targets, prog, i);
		target->named |= !text_is_glob(glob);
	}
}

/* A function that an freplace program has taken over never runs, and cannot be probed. */
static int follow_replacements(struct prog_scan *scan, struct targets *targets, bool keep_entry)
{
	size_t kept = 0;

	for (size_t i = 0; i < targets->count; i++) {
		struct target *old = targets->items[i];
		__u32 id = target_prog_func(old)->replaced_by;
		int err =
			id && !find_target(targets, id, 0) ? prog_add_target(scan, id, targets) : 0;
		struct target *new = id ? find_target(targets, id, 0) : NULL;

		if (err && err != -ENOENT)
			return err;
		if (!new)
			continue;
		new->named |= old->named;
		notes_add(&new->notes, NOTE_REPLACEMENT, "it runs in place of %s in program %u",
			  old->name, old->id);
	}
	vec_for(slot, targets) {
		struct target *target = *slot;

		if (target_prog_func(target)->replaced_by &&
		    !(keep_entry && target->kind->is_program)) {
			targets_clear(&(struct targets){ .items = xmemdup(slot, sizeof(void *)),
							 .count = 1 });
			continue;
		}
		target->index = kept;
		targets->items[kept++] = target;
	}
	targets->count = kept;
	return 0;
}

static int explain_no_subprog(const char *glob)
{
	return caps_require(NEED_SYS_ADMIN, "reading the names of subprograms")
		       ?: log_err(-ENOENT,
				  "no subprogram of the selected programs matches '%s'; an inlined function has none, and 'bpfprof prog list' shows the rest",
				  glob);
}

static int check_subprogs(const struct args *args, const struct targets *targets)
{
	vec_for(glob, &args->subprogs) {
		bool matched = false;

		vec_for(target, targets)
			matched |= !fnmatch(*glob, (*target)->name, 0);
		if (!matched)
			return explain_no_subprog(*glob);
	}
	return 0;
}

static int add_matches(struct prog_scan *scan, const struct args *args,
		       const struct prog_matches *matches, struct targets *targets)
{
	vec_for(match, matches) {
		int err = add_match(scan, match, targets);
		const struct target *parent = err ? NULL : targets->items[targets->count - 1];

		if (err && err != -ENOENT)
			return err;
		for (size_t i = 0; parent && i < args->subprogs.count; i++)
			prog_add_subprogs(parent, args->subprogs.items[i], targets);
	}
	return 0;
}

static int note_refused(const struct prog_scan *scan, const struct args *args,
			struct targets *targets)
{
	AUTO_FREE char *text = prog_scan_describe_refused(scan);

	if (!text)
		return 0;
	if (args->strict)
		return log_err(-EACCES, "--strict allows no gap: %s", text);
	log_warn("%s", text);
	vec_for(target, targets)
		notes_add(&(*target)->notes, NOTE_UNREADABLE_PROGRAMS, "%s", text);
	return 0;
}

int prog_resolve(const struct args *args, struct targets *targets)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_matches_clear) struct prog_matches matches = {};
	int err = prog_select(scan, args, DEMAND_MATCHES, &matches)
			  ?: add_matches(scan, args, &matches, targets);

	if (!err && !targets->count)
		err = log_err(-ENOENT,
			      "the program was unloaded just now; see 'bpfprof prog list'");
	err = note_refused(scan, args, targets) ?: err ?: check_subprogs(args, targets);
	/* The kernel's statistics stay with the program that was called. */
	return err ?: follow_replacements(scan, targets, args->method == METHOD_STATS);
}

int prog_resolve_more(struct prog_scan *scan, const struct args *args, bool first,
		      struct prog_ids *seen, struct targets *targets)
{
	AUTO(prog_matches_clear) struct prog_matches matches = {};
	int err = prog_select(scan, args, first ? DEMAND_PLACES : DEMAND_NOTHING, &matches);
	__u64 now_ns = clock_read_ns(CLOCK_BOOTTIME);
	size_t kept = 0;

	vec_for(match, &matches) {
		if ((first || now_ns - match->loaded_ns >= SETTLING_NS) &&
		    !prog_ids_have(seen, match->id) &&
		    (first || !find_target(targets, match->id, 0)))
			matches.items[kept++] = *match;
	}
	matches.count = kept;
	vec_for(match, &matches)
		*vec_push(seen) = match->id;
	prog_ids_sort(seen);
	err = err ?: add_matches(scan, args, &matches, targets);
	err = (first ? note_refused(scan, args, targets) : 0) ?: err;
	return err ?: follow_replacements(scan, targets, args->method == METHOD_STATS);
}

int prog_check_found(const struct args *args, const struct targets *targets)
{
	vec_for(selector, &args->progs) {
		bool is_missing = selector->kind == SELECT_NAME && prog_selector_is_exact(selector);

		/* The kernel cuts a name after 15 characters, and so may the selector. */
		vec_for(target, targets)
			is_missing = is_missing &&
				     strncmp((*target)->name, selector->text,
					     BPF_OBJ_NAME_LEN - 1) != 0 &&
				     !notes_have(&(*target)->notes, NOTE_REPLACEMENT);
		if (is_missing)
			return log_err(
				-ENOENT,
				"no loaded program has the name %s, and none came during the run; see 'bpfprof prog list'",
				selector->text);
	}
	if (!targets->count)
		return log_err(
			-ENOENT,
			"no loaded program fits the selectors, and none came during the run; see 'bpfprof prog list'");
	return check_subprogs(args, targets);
}

int prog_resolve_all_funcs(struct prog_scan *scan, const struct args *args, struct targets *targets)
{
	AUTO(prog_matches_clear) struct prog_matches matches = {};
	bool demanding = false;
	int err;

	vec_for(selector, &args->progs)
		demanding |= prog_selector_is_exact(selector) ||
			     (selector->kind == SELECT_DEV && !if_nametoindex(selector->text));
	err = prog_select(scan, args, demanding ? DEMAND_MATCHES : DEMAND_NOTHING, &matches);
	for (size_t i = 0; !err && i < matches.count; i++) {
		err = add_match(scan, &matches.items[i], targets);
		if (!err)
			prog_add_subprogs(targets->items[targets->count - 1], "*", targets);
		err = err == -ENOENT ? 0 : err;
	}
	return note_refused(scan, args, targets) ?: err;
}

bool prog_link_traces(const struct prog_link *link, const struct target *target, bool whole)
{
	if (link->replaces || link->target_id != target->id)
		return false;
	vec_for(func, &target_prog(target)->funcs) {
		if (func->btf_id == link->target_btf_id)
			return whole || func == target_prog_func(target);
	}
	return false;
}

static int resolve(const struct target_query *query, struct targets *targets)
{
	return prog_resolve(query->args, targets);
}

const struct target_kind prog_kind = {
	.name = "prog",
	.code = CODE_BPF,
	.method = METHOD_FENTRY,
	.is_program = true,
	.resolve = resolve,
};

static bool returns_void(const struct target *target)
{
	return !target_prog_func(target)->ret_size;
}

const struct target_kind subprog_kind = {
	.name = "subprog",
	.code = CODE_BPF,
	.method = METHOD_FENTRY,
	.returns_void = returns_void,
};

bool prog_stops_pmu(const struct target *target, bool stood_still)
{
	const struct attachments *places;
	bool may;

	if (target->kind->code != CODE_BPF || target_prog(target)->type != BPF_PROG_TYPE_PERF_EVENT)
		return false;
	places = &target->attach_info->attachments;
	may = !places->count;
	vec_for(place, places) {
		if (place->on_pmu)
			return true;
		may |= place->kind != AT_PERF_EVENT || !place->where;
	}
	return may && stood_still;
}
