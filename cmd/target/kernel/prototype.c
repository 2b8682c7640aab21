// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/prototype.h"

#include <sys/param.h>

DEFINE_CLEANUP(struct btf_dump *, btf_dump__free)

static const struct btf_type *proto_of(const struct btf *btf, __u32 id)
{
	return btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
}

/* A value of that type in a slot of the context. Only numbers and pointers can be read. */
static struct arg_place place_of(const struct btf *btf, __u32 id, size_t slot)
{
	int resolved = id ? btf__resolve_type(btf, id) : -1;
	const struct btf_type *type = resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;
	__s64 size = type ? btf__resolve_size(btf, resolved) : 0;

	if (!type || size > (__s64)sizeof(__u64) ||
	    !(btf_is_int(type) || btf_is_ptr(type) || btf_is_any_enum(type)))
		return (struct arg_place){ .source = ARG_NOWHERE };
	return (struct arg_place){
		.reg = slot * sizeof(__u64),
		.source = ARG_IN_REGISTER,
		.size = size,
		.is_signed = btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED
					      : btf_is_any_enum(type) && btf_kflag(type),
	};
}

const char *prototype_place_args(const struct btf *btf, const struct arg_specs *specs,
				 struct kernel_func *func)
{
	const struct btf_type *proto = proto_of(btf, func->btf_id);
	size_t slot = 0;

	for (__u32 i = 0; i < btf_vlen(proto); i++) {
		__u32 type = btf_params(proto)[i].type;

		if (!type)
			return "fentry takes no function with a variable number of arguments";
		for (size_t wanted = 0; wanted < specs->count; wanted++) {
			if (specs->items[wanted].number == i + 1)
				func->places.args[wanted] = place_of(btf, type, slot);
		}
		slot += howmany((size_t)btf__resolve_size(btf, type), sizeof(__u64));
	}
	func->ret = place_of(btf, proto->type, slot);
	return proto->type && !func->ret.source
		       ? "fentry takes no function that returns a structure"
		       : NULL;
}

static void PRINTF(2, 0) put_text(void *out, const char *format, va_list list)
{
	vfprintf(out, format, list);
}

static void put_declaration(struct btf_dump *dump, const struct btf *btf, __u32 type,
			    __u32 name_off)
{
	LIBBPF_OPTS(btf_dump_emit_type_decl_opts, options,
		    .field_name = btf__name_by_offset(btf, name_off));

	btf_dump__emit_type_decl(dump, type, &options);
}

char *prototype_text(const struct btf *btf, __u32 id)
{
	const struct btf_type *proto = proto_of(btf, id);
	char *text = NULL;
	size_t size;
	FILE *out = xcheck(open_memstream(&text, &size));
	AUTO(btf_dump__freep)
	struct btf_dump *dump = xcheck(btf_dump__new(btf, put_text, out, NULL));

	put_declaration(dump, btf, proto->type, btf__type_by_id(btf, id)->name_off);
	fputs(btf_vlen(proto) ? "(" : "(void", out);
	for (__u32 i = 0; i < btf_vlen(proto); i++) {
		const struct btf_param *param = btf_params(proto) + i;

		fputs(i ? ", " : "", out);
		if (param->type)
			put_declaration(dump, btf, param->type, param->name_off);
		else
			fputs("...", out);
	}
	fputc(')', out);
	return xcheck(fclose(out) ? NULL : text);
}
