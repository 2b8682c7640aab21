// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/hook_args.h"

#include "target/attachment/locate.h"
#include "target/code/arg_names.h"
#include "target/kernel/prototype.h"

/* A type that leads to a prototype: a function, or a pointer to one. */
struct signature {
	const struct btf *btf;
	int id;
	__u32 skipped; /* parameters that the program does not get */
};

/* The function that calls a tracepoint's probes has its parameters' names, after one of its own. */
static struct signature of_tracepoint(const struct btf *btf, const char *where)
{
	AUTO_FREE char *name = xasprintf("__traceiter_%s", where);

	return (struct signature){ btf, btf__find_by_name_kind(btf, name, BTF_KIND_FUNC), 1 };
}

/* `where` is STRUCTURE.MEMBER. */
static struct signature of_member(const struct btf *btf, const char *where)
{
	const char *member = strchrnul(where, '.');
	AUTO_FREE char *name = xasprintf("%.*s", (int)(member - where), where);
	int id = *member ? btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) : 0;
	const struct btf_type *ops = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (size_t i = 0; ops && i < btf_vlen(ops); i++) {
		if (!strcmp(btf__name_by_offset(btf, btf_members(ops)[i].name_off), member + 1))
			return (struct signature){ btf, .id = (int)btf_members(ops)[i].type };
	}
	return (struct signature){};
}

static struct signature signature_of(struct prog_scan *scan, const struct attachment *attachment)
{
	enum attachment_kind kind = attachment_entry_kind(attachment->kind);
	bool is_function = kind == AT_FENTRY || kind == AT_FMOD_RET || kind == AT_LSM;
	__u32 id = is_function ? attachment->index : 0;
	const struct btf *btf = prog_scan_kernel_btf(scan, attachment->object, id);

	/* The function of a tracer of another program is not in the kernel's BTF. */
	if (!btf || !attachment->where || (is_function && strchr(attachment->where, ' ')))
		return (struct signature){};
	if (is_function)
		return (struct signature){ btf, .id = (int)id };
	if (kind == AT_RAW_TRACEPOINT)
		return of_tracepoint(btf, attachment->where);
	return kind == AT_STRUCT_OPS ? of_member(btf, attachment->where) : (struct signature){};
}

/* A raw tracepoint program can be attached to several, whose arguments differ. */
static void place(struct prog_scan *scan, struct target *target, const struct arg_specs *specs)
{
	struct prog *prog = ((struct prog_detail *)target->detail)->prog;
	const struct attachment *attachments = prog->attach_info.attachments.items;
	struct signature signature;

	if (!target->kind->is_program || !prog->attach_info.attachments.count)
		return;
	vec_for(other, &prog->attach_info.attachments) {
		if (other->kind != AT_PROG_ARRAY && attachments->kind == AT_RAW_TRACEPOINT &&
		    attachment_compare_hooks(other, attachments))
			return;
	}
	signature = signature_of(scan, attachments);
	if (signature.id <= 0)
		return;
	target->arg_places = &prog->arg_places;
	prototype_place_args(signature.btf, signature.id, signature.skipped, specs, target);
}

int progs_place_args(struct target **targets, size_t count, struct arg_specs *specs)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = specs->count ? prog_scan_new() : NULL;
	struct arg_spec *spec = specs->items;
	int err;

	if (!scan)
		return 0;
	progs_locate(scan, targets, count, true);
	for (size_t i = 0; i < count; i++) {
		struct arg_place *given;

		place(scan, targets[i], specs);
		given = targets[i]->arg_places ? targets[i]->arg_places->args : NULL;
		/* The probes have been loaded for one type. */
		if (given && specs->settled && !spec->number && given->type != spec->type)
			given->source = ARG_NOWHERE;
	}
	err = specs->settled ? 0
			     : arg_specs_settle(specs, &(struct targets){ .items = targets,
									  .count = count });
	specs->settled = !err;
	return err;
}
