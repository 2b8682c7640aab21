// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/prototype.h"

#include <sys/param.h>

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

static void PRINTF(2, 0) put_text(void *writer, const char *format, va_list list)
{
	vfprintf(((struct prototype_writer *)writer)->out, format, list);
}

static void put_declaration(const struct prototype_writer *writer, __u32 type, __u32 name_off)
{
	LIBBPF_OPTS(btf_dump_emit_type_decl_opts, options,
		    .field_name = btf__name_by_offset(writer->btf, name_off));

	btf_dump__emit_type_decl(writer->dump, type, &options);
}

char *prototype_text(struct prototype_writer *writer, __u32 id)
{
	const struct btf_type *proto = proto_of(writer->btf, id);
	char *text = NULL;
	size_t size;

	writer->dump = writer->dump ?: xcheck(btf_dump__new(writer->btf, put_text, writer, NULL));
	writer->out = xcheck(open_memstream(&text, &size));
	put_declaration(writer, proto->type, btf__type_by_id(writer->btf, id)->name_off);
	fputs(btf_vlen(proto) ? "(" : "(void", writer->out);
	for (__u32 i = 0; i < btf_vlen(proto); i++) {
		const struct btf_param *param = btf_params(proto) + i;

		fputs(i ? ", " : "", writer->out);
		if (param->type)
			put_declaration(writer, param->type, param->name_off);
		else
			fputs("...", writer->out);
	}
	fputc(')', writer->out);
	return xcheck(fclose(writer->out) ? NULL : text);
}

void prototype_writer_clear(struct prototype_writer *writer)
{
	btf_dump__free(writer->dump);
}
