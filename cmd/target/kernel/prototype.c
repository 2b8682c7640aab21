// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/kernel/prototype.h"

#include <sys/param.h>

#include "target/code/arg_names.h"
#include "target/code/arg_places.h"

static const struct btf_type *proto_of(const struct btf *btf, __u32 id)
{
	return btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
}

static struct source_type type_of(const struct btf *btf, __u32 id);

static struct source_type read_target(const struct source_type *outer)
{
	const struct btf_type *type = btf__type_by_id(outer->btf, outer->id);

	return type_of(outer->btf, btf_is_array(type) ? btf_array(type)->type : type->type);
}

static void read_members(const struct source_type *outer, struct source_members *members)
{
	const struct btf_type *type = btf__type_by_id(outer->btf, outer->id);

	for (__u32 i = 0; i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;

		*vec_push(members) = (struct source_member){
			member->name_off ? btf__name_by_offset(outer->btf, member->name_off) : NULL,
			type_of(outer->btf, member->type),
			btf_member_bit_offset(type, i),
			btf_member_bitfield_size(type, i),
		};
	}
}

static struct source_type type_of(const struct btf *btf, __u32 id)
{
	static const struct type_reader reader = { read_target, read_members };
	int resolved = id ? btf__resolve_type(btf, id) : -1;
	const struct btf_type *type = resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;

	if (!type)
		return (struct source_type){};
	return (struct source_type){
		.reader = &reader,
		.kind = btf_is_int(type) || btf_is_any_enum(type) ? TYPE_INTEGER
			: btf_is_ptr(type)			  ? TYPE_POINTER
			: btf_is_array(type)			  ? TYPE_ARRAY
			: btf_is_composite(type)		  ? TYPE_STRUCT
								  : TYPE_OTHER,
		.name = btf__name_by_offset(btf, type->name_off),
		.size = MAX(btf__resolve_size(btf, resolved), 0),
		.is_signed = btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED
					      : btf_is_any_enum(type) && btf_kflag(type),
		.btf = btf,
		.id = resolved,
	};
}

static struct arg_place in_slot(size_t slot)
{
	return (struct arg_place){ .reg = slot * sizeof(__u64),
				   .source = ARG_IN_REGISTER,
				   .in_kernel = true };
}

/* A value of that type in a slot of the context. Only numbers and pointers can be read. */
static struct arg_place place_of(const struct source_type *type, size_t slot)
{
	struct arg_place place = in_slot(slot);

	if (type->size > sizeof(__u64) ||
	    (type->kind != TYPE_INTEGER && type->kind != TYPE_POINTER))
		return (struct arg_place){ .source = ARG_NOWHERE };
	place.size = type->size;
	place.is_signed = type->is_signed;
	return place;
}

const char *prototype_place_ret(const struct btf *btf, __u32 id, struct arg_place *ret)
{
	const struct btf_type *proto = proto_of(btf, id);
	struct source_type result = type_of(btf, proto->type);
	size_t slot = 0;

	for (__u32 i = 0; i < btf_vlen(proto); i++) {
		if (!btf_params(proto)[i].type)
			return "fentry takes no function with a variable number of arguments";
		slot += howmany(type_of(btf, btf_params(proto)[i].type).size, sizeof(__u64));
	}
	*ret = place_of(&result, slot);
	return proto->type && !ret->source ? "fentry takes no function that returns a structure"
					   : NULL;
}

void prototype_place_args(const struct btf *btf, __u32 id, __u32 skipped,
			  const struct arg_specs *specs, struct target *target)
{
	const struct btf_type *proto = proto_of(btf, id);
	AUTO(parameters_clear) struct parameters parameters = {};
	size_t slot = 0;

	for (__u32 i = skipped; i < btf_vlen(proto) && specs->count; i++) {
		const struct btf_param *param = btf_params(proto) + i;
		struct parameter *parameter = vec_push(&parameters);
		size_t slots;

		parameter->name =
			param->name_off ? btf__name_by_offset(btf, param->name_off) : NULL;
		parameter->type = type_of(btf, param->type);
		slots = howmany(parameter->type.size, sizeof(__u64));
		parameter->piece_count = MIN(slots, PARAMETER_PIECES);
		for (size_t piece = 0; piece < parameter->piece_count; piece++)
			parameter->pieces[piece] =
				(struct value_piece){ piece * sizeof(__u64), sizeof(__u64),
						      in_slot(slot + piece) };
		for (size_t wanted = 0; wanted < specs->count; wanted++) {
			if (specs->items[wanted].number == i + 1 - skipped)
				target->arg_places->args[wanted] = place_of(&parameter->type, slot);
		}
		slot += slots;
	}
	arg_places_note_missing(
		target->arg_places, specs,
		"the function has no such number or pointer; see 'bpfprof kernel list'",
		&target->notes);
	arg_names_place(&parameters, specs, target);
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
