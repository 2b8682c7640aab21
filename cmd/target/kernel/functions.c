// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/functions.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>

#include "base/text.h"
#include "host/ksyms.h"
#include "host/tracefs.h"
#include "target/kernel/hazards.h"
#include "target/kernel/namesakes.h"
#include "target/kernel/prototype.h"

/* The kernel, or one of its modules. */
struct part {
	struct btf *btf;
	__u32 id;
	char module[64]; /* "" for the kernel */
	struct prototype_writer writer;
	bool has_origins;
	struct origins_by_name origins;
};

struct match {
	const char *name;
	struct part *part;
	__u32 btf_id;
	bool named;
	bool is_traceable;
	bool has_namesake;
	unsigned int symbols; /* how many functions have that name */
};

struct resolver {
	const struct args *args;
	VEC(struct part) parts;
	VEC(struct match) matches; /* by name */
};

static void resolver_clear(struct resolver *resolver)
{
	vec_for(part, &resolver->parts) {
		origins_clear(&part->origins);
		prototype_writer_clear(&part->writer);
	}
	while (resolver->parts.count)
		btf__free(resolver->parts.items[--resolver->parts.count].btf);
	vec_free(&resolver->parts);
	vec_free(&resolver->matches);
}

/* Without CAP_SYS_ADMIN the kernel lists none. */
static void add_modules(struct resolver *resolver)
{
	for (__u32 id = 0; !bpf_btf_get_next_id(id, &id);) {
		AUTO_CLOSE int fd = bpf_btf_get_fd_by_id(id);
		struct part part = { .id = id };
		struct bpf_btf_info info = { .name = (uintptr_t)part.module,
					     .name_len = sizeof(part.module) };
		__u32 size = sizeof(info);

		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) || !info.kernel_btf)
			continue;
		if (!strcmp(part.module, "vmlinux")) {
			resolver->parts.items->id = id;
			continue;
		}
		part.btf = btf__load_from_kernel_by_id_split(id, resolver->parts.items->btf);
		if (part.btf)
			*vec_push(&resolver->parts) = part;
	}
}

static int read_parts(struct resolver *resolver)
{
	struct btf *btf = btf__load_vmlinux_btf();

	if (!btf)
		return log_err(
			-ENOENT,
			"this kernel does not describe its functions; it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted");
	vec_push(&resolver->parts)->btf = btf;
	add_modules(resolver);
	return 0;
}

static int compare_matches(const void *a, const void *b)
{
	return strcmp(((const struct match *)a)->name, ((const struct match *)b)->name);
}

/* Returns whether it matches any function. `hint` gets the names. */
static bool add_matches(struct resolver *resolver, const char *glob, struct text_hint *hint)
{
	size_t before = resolver->matches.count;

	vec_for(part, &resolver->parts) {
		const struct btf *base = btf__base_btf(part->btf);

		for (__u32 id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(part->btf);
		     id++) {
			const struct btf_type *type = btf__type_by_id(part->btf, id);
			const char *name = btf__name_by_offset(part->btf, type->name_off);

			if (btf_is_func(type) && hint)
				text_hint_offer(hint, name);
			if (btf_is_func(type) && !fnmatch(glob, name, 0))
				*vec_push(&resolver->matches) =
					(struct match){ name, part, id,
							.named = !text_is_glob(glob) };
		}
	}
	return resolver->matches.count > before;
}

static int reject(struct resolver *resolver, const char *glob)
{
	struct text_hint hint = { .word = glob };

	if (!text_is_glob(glob))
		add_matches(resolver, glob, &hint);
	if (hint.best)
		return log_err(-ENOENT, "no kernel function is called '%s'; did you mean '%s'?",
			       glob, hint.best);
	return log_err(
		-ENOENT,
		"no kernel function matches '%s'; it may be inlined, or in a module that is not loaded; search with 'bpfprof kernel list func GLOB'",
		glob);
}

static int apply_except(struct resolver *resolver, const char *glob)
{
	size_t kept = 0;

	vec_for(match, &resolver->matches) {
		if (fnmatch(glob, match->name, 0))
			resolver->matches.items[kept++] = *match;
	}
	if (kept == resolver->matches.count)
		return log_err(
			-ENOENT,
			"no selected function matches 'except %s'; see 'bpfprof kernel list'",
			glob);
	resolver->matches.count = kept;
	return kept ? 0
		    : log_err(-ENOENT, "'except %s' leaves no function; make it narrower", glob);
}

static int select_matches(struct resolver *resolver)
{
	size_t kept = 0;
	int err = 0;

	vec_for(glob, &resolver->args->subprogs) {
		if (!add_matches(resolver, *glob, NULL))
			return reject(resolver, *glob);
	}
	vec_sort(&resolver->matches, compare_matches);
	vec_for(match, &resolver->matches) {
		if (kept && !compare_matches(&resolver->matches.items[kept - 1], match))
			resolver->matches.items[kept - 1].named |= match->named;
		else
			resolver->matches.items[kept++] = *match;
	}
	resolver->matches.count = kept;
	vec_for(glob, &resolver->args->excepts)
		err = err ?: apply_except(resolver, *glob);
	return err;
}

static struct match *match_named(const struct resolver *resolver, const char *name)
{
	return vec_find_first(&resolver->matches, &(struct match){ .name = name }, compare_matches);
}

/* Some kernels would patch any function that begins with a nop, also one that is in use. */
static int mark_traceable(struct resolver *resolver)
{
	AUTO(fclosep) FILE *file = tracefs_open("available_filter_functions");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	if (!file)
		return log_err(
			-errno,
			"cannot read which kernel functions can be probed: %m; that takes root, and a kernel with CONFIG_DYNAMIC_FTRACE");
	while (getline(&line, &room, file) > 0) {
		struct match *match;

		line[strcspn(line, " \n")] = '\0';
		match = match_named(resolver, line);
		if (match)
			match->is_traceable = true;
	}
	return 0;
}

/* Without their addresses, a function with a namesake could not be told. */
static int examine_symbols(struct resolver *resolver)
{
	AUTO(ksyms_clear) struct ksyms ksyms = {};

	ksyms_read(KSYMS_PATH, &ksyms);
	if (!ksyms.count) {
		AUTO_FREE char *why = ksyms_explain(KSYMS_PATH);

		return log_err(-EPERM, "cannot see the kernel's functions: %s", why);
	}
	vec_for(symbol, &ksyms) {
		struct match *match = match_named(resolver, symbol->name);

		if (!match)
			continue;
		if (!match->part->has_origins)
			origins_read(match->part->btf, &match->part->origins);
		match->part->has_origins = true;
		match->symbols++;
		match->has_namesake = origins_doubt(&match->part->origins, &ksyms, symbol);
	}
	return 0;
}

static void func_free(void *detail)
{
	free(((struct kernel_func *)detail)->prototype);
	free(detail);
}

/* Fills `func`, and returns why the function cannot be probed, or NULL. */
static const char *examine(const struct match *match, struct kernel_func *func)
{
	const char *hazard = kernel_hazard(match->name);

	*func = (struct kernel_func){ match->btf_id, match->part->id,
				      .in_module = *match->part->module };
	if (hazard)
		return hazard;
	if (!match->is_traceable)
		return "the kernel was built without a place for a probe in it";
	if (match->symbols > 1)
		return "several functions have that name, and fentry cannot tell them apart";
	if (match->has_namesake)
		return "its BTF seems to be that of another function with the same name, and a probe could then spoil its arguments";
	return prototype_place_ret(match->part->btf, match->btf_id, &func->ret);
}

static struct target *add_target(const struct resolver *resolver, const struct match *match,
				 const struct kernel_func *func, struct targets *targets)
{
	struct target *target = targets_add(targets, &kernel_kind, match->name);

	target->named = match->named;
	target->binary = func->in_module ? xstrdup(match->part->module) : NULL;
	target->detail = xmemdup(func, sizeof(*func));
	target->detail_free = func_free;
	target->arg_places = &((struct kernel_func *)target->detail)->places;
	prototype_place_args(match->part->btf, match->btf_id, 0, &resolver->args->call_args,
			     target);
	return target;
}

static void list_all(const struct resolver *resolver, struct targets *targets)
{
	vec_for(match, &resolver->matches) {
		struct kernel_func func;
		const char *why = examine(match, &func);

		match->part->writer.btf = match->part->btf;
		func.prototype = prototype_text(&match->part->writer, match->btf_id);
		add_target(resolver, match, &func, targets)->error = xstrdup(why);
	}
}

static int add_probed(const struct resolver *resolver, struct targets *targets)
{
	const struct match *first = NULL;
	const char *first_why = NULL;
	size_t refused = 0;

	vec_for(match, &resolver->matches) {
		struct kernel_func func;
		const char *why = examine(match, &func);

		if (why && match->named)
			return log_err(
				-EOPNOTSUPP,
				"%s is not probed: %s; name a function that it calls, or one that calls it",
				match->name, why);
		if (!why) {
			add_target(resolver, match, &func, targets);
		} else if (!refused++) {
			first = match;
			first_why = why;
		}
	}
	if (targets->count > KERNEL_MAX_FUNCS)
		return log_err(
			-E2BIG,
			"%zu kernel functions match, and the limit is %d; narrow the pattern, or add 'except GLOB'",
			targets->count, KERNEL_MAX_FUNCS);
	if (first && !targets->count)
		return log_err(-EOPNOTSUPP,
			       "no function that matches can be probed; %s is not, since %s",
			       first->name, first_why);
	if (first)
		log_warn(
			"leaving out %zu of the functions that match, such as %s: %s; 'bpfprof kernel list' shows them",
			refused, first->name, first_why);
	return 0;
}

int kernel_resolve(const struct args *args, bool listing, struct targets *targets)
{
	AUTO(resolver_clear) struct resolver resolver = { .args = args };
	int err = read_parts(&resolver) ?: select_matches(&resolver) ?: mark_traceable(&resolver);

	err = err ?: examine_symbols(&resolver);
	if (err)
		return err;
	if (!listing)
		return add_probed(&resolver, targets);
	list_all(&resolver, targets);
	return 0;
}

static int resolve(const struct target_query *query, struct targets *targets)
{
	return kernel_resolve(query->args, false, targets);
}

const struct target_kind kernel_kind = {
	.name = "kernel",
	.code = CODE_KERNEL,
	.method = METHOD_KERNEL,
	.is_selected = args_name_kernel,
	.resolve = resolve,
};
