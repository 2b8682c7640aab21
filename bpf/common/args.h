/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads the arguments of a call, and makes the keys of by_arg and by_caller. */
#pragma once

#define STORE_HAS_CALLS
#include "arg_abi.h"
#include "common/key_details.h"

/* On both architectures it is set in the kernel's addresses, and clear in a process's. */
#define KERNEL_ADDRESS_BIT 55

const volatile struct arg_settings arg_settings = {};

static __always_inline bool reads_call(void)
{
	return arg_settings.count || store_keeps(BY_CALLER);
}

/* The verifier allows no variable offset into the context, but the helper does. */
static __always_inline __u64 register_at(const void *ctx, __u16 offset)
{
	__u64 value;

	bpf_probe_read_kernel(&value, sizeof(value), ctx + offset);
	return value;
}

/* Returns whether it could be read. */
static __noinline bool place_read(const void *ctx, const struct arg_place *place, __u64 *out)
{
	__u64 value = register_at(ctx, place->reg);
	__u64 unused_bits = (64 - 8 * place->size) & 63;
	__u64 size = ((place->size - 1) & 7) + 1;

	*out = 0;
	if (place->source == ARG_NOWHERE)
		return false;
	if (place->source == ARG_CONSTANT)
		value = place->offset;
	if (place->source == ARG_IN_MEMORY) {
		value += place->offset + place->scale * register_at(ctx, place->second_reg);
		if (bpf_probe_read_user(out, size, (const void *)value))
			return false;
		value = *out;
	}
	value <<= unused_bits;
	*out = place->is_signed ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
	return true;
}

/* `value` holds the string's address, and gets its length. Returns whether it could be read. */
static __noinline bool text_read(const void *ctx, const struct arg_place *place, __u64 *value,
				 char *text)
{
	const void *address = (const void *)*value;
	__u64 room = arg_settings.text_room;
	__u64 length;
	long size;

	if (place->has_length) {
		length = register_at(ctx, place->second_reg);
		/* Or the compiler bounds a copy, of which the verifier learns nothing. */
		core_opaque(length);
		if (length >= room)
			length = room - 1;
		core_opaque(length);
		*value = length;
		return length < room && (!length || !bpf_probe_read_user(text, length, address));
	}
	if (*value >> KERNEL_ADDRESS_BIT & 1)
		size = bpf_probe_read_kernel_str(text, room, address);
	else
		size = bpf_probe_read_user_str(text, room, address);
	*value = size - 1;
	return size > 0;
}

static __always_inline bool keys_are_texts(void)
{
	return store_keeps(BY_ARG) && arg_settings.types[0] == ARG_STR;
}

/* Without a branch, each of which would double the verifier's paths. */
static __always_inline __u64 is_zero(__u64 value)
{
	__u64 negated = -value;

	core_opaque(negated);
	return ~(value | negated) >> 63;
}

static __always_inline void args_read(const void *ctx, const struct arg_places *places,
				      struct call_args *args)
{
	args->valid = 0;
	args->faulted = 0;
	if (keys_are_texts())
		bpf_probe_read_kernel(args->text, sizeof(args->text), zeroes);
	repeat(i, ARG_SLOTS) {
		__u32 type = arg_settings.types[i];
		__u64 *value = &args->values[i];
		__u64 is_read;
		__u64 is_absent;

		if (i >= arg_settings.count)
			break;
		is_read = place_read(ctx, &places->args[i], value);
		/* A null pointer is no fault, and nor is an argument that has no place. */
		is_absent = (is_read & is_zero(*value)) | is_zero(places->args[i].source);
		if (type == ARG_STR && is_read)
			is_read = text_read(ctx, &places->args[i], value,
					    args->text + arg_settings.text_at[i] % ARG_TEXT_SIZE);
		if (type == ARG_S32 || type == ARG_U32)
			*value = type == ARG_S32 ? (__u64)(__s32)*value : (__u32)*value;
		args->valid |= is_read << i;
		args->faulted |= ((is_read | is_absent) ^ 1) << i;
	}
}

/* Either may be NULL. */
static __always_inline void args_copy(struct call_args *to, const struct call_args *from)
{
	if (to && from)
		bpf_probe_read_kernel(to, arg_settings.size, from);
}

/* A key that is none of the reserved ones. */
static __always_inline __s64 hashed_key(const __u64 *words, __u32 count)
{
	__u64 hash = count;

	repeat(i, count)
		hash = mix(mix(hash) + words[i]);
	return hash >> 1;
}

/* The key for by_arg. */
static __always_inline __s64 args_key(const struct call_args *args)
{
	if (!(args->valid & 1))
		return SLICE_UNKNOWN;
	if (keys_are_texts())
		return hashed_key((const __u64 *)args->text, ARG_TEXT_SIZE / sizeof(__u64));
	return (__s64)args->values[0] == SLICE_UNKNOWN ? SLICE_OTHER : (__s64)args->values[0];
}

static __always_inline void describe_text_key(const struct run_keys *run,
					      const struct call_args *args)
{
	struct key_detail *detail = keys_are_texts() ? DETAIL_RESERVE(run, BY_ARG, text) : NULL;

	if (!detail)
		return;
	detail->length = args->values[0];
	bpf_probe_read_kernel(detail->text, sizeof(detail->text), args->text);
	bpf_ringbuf_submit(detail, 0);
}
