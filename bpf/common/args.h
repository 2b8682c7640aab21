/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads the arguments of a call, and makes the keys of by_arg and by_caller. */
#pragma once

#include "arg_abi.h"
#include "common/key_details.h"

/* On both architectures it is set in the kernel's addresses, and clear in a process's. */
#define KERNEL_ADDRESS_BIT 55
/* Neither has it, nor any address near it. */
#define BAD_ADDRESS (1ULL << 63 | 1ULL << 54)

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

static __always_inline bool is_kernel_address(const struct arg_place *place, __u64 address)
{
	return address >> KERNEL_ADDRESS_BIT & place->in_kernel & 1;
}

static __always_inline bool memory_read(const struct arg_place *place, void *to, __u64 size,
					__u64 address)
{
	if (is_kernel_address(place, address))
		return !bpf_probe_read_kernel(to, size, (const void *)address);
	return !bpf_probe_read_user(to, size, (const void *)address);
}

/* Of a value in memory. It is 0 after a NULL pointer, and BAD_ADDRESS after one that faults. */
static __noinline __u64 place_address(const void *ctx, const struct arg_place *place)
{
	__u64 pointer = register_at(ctx, place->reg);
	__u64 address = pointer + place->offset;

	if (!arg_settings.has_names || !place->is_member)
		return address + place->scale * register_at(ctx, place->second_reg);
	repeat(i, ARG_STEPS) {
		__u64 count = place->step_count;

		/* Or the compiler makes it the loop's bound, and then does not unroll that. */
		core_opaque(count);
		if (!pointer || i >= count)
			break;
		if (!memory_read(place, &pointer, sizeof(pointer), address))
			return BAD_ADDRESS;
		address = pointer + place->steps[i];
	}
	return pointer ? address : 0;
}

/* Returns whether it could be read. If not, `out` gets the address that faulted, or 0. */
static __noinline bool place_read(const void *ctx, const struct arg_place *place, __u64 *out)
{
	__u64 value = register_at(ctx, place->reg);

	*out = 0;
	if (place->source == ARG_NOWHERE)
		return false;
	if (place->source == ARG_CONSTANT)
		value = place->offset;
	if (place->source == ARG_IN_MEMORY) {
		*out = place_address(ctx, place);
		if (!*out || place->text == TEXT_IN_ARRAY)
			return *out;
		if (!memory_read(place, &value, ((place->size - 1) & 7) + 1, *out))
			return false;
	}
	*out = arg_place_number(place, value);
	return true;
}

/* `value` holds the string's address, and gets its length. Returns whether it could be read. */
static __noinline bool text_read(const void *ctx, const struct arg_place *place, __u64 *value,
				 char *text)
{
	__u64 address = *value;
	__u64 room = arg_settings.text_room;
	__u64 length = register_at(ctx, place->second_reg);
	long size;

	if (arg_settings.has_names && place->text == TEXT_LENGTH_IN_MEMORY &&
	    !memory_read(place, &length, sizeof(length), place_address(ctx, place) + place->extent))
		return false;
	if (place->text == TEXT_TO_NUL || place->text == TEXT_IN_ARRAY)
		length = place->extent;
	/* Or the compiler bounds a copy, of which the verifier learns nothing. */
	core_opaque(length);
	if (length >= room || place->text == TEXT_TO_NUL)
		length = room - 1;
	core_opaque(length);
	if (length >= room)
		return false;
	*value = length;
	if (place->text == TEXT_LENGTH_IN_REGISTER || place->text == TEXT_LENGTH_IN_MEMORY)
		return !length || memory_read(place, text, length, address);
	if (is_kernel_address(place, address))
		size = bpf_probe_read_kernel_str(text, length + 1, (const void *)address);
	else
		size = bpf_probe_read_user_str(text, length + 1, (const void *)address);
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
		is_absent = is_zero(*value);
		if (type == ARG_STR && is_read)
			is_read = text_read(ctx, &places->args[i], value,
					    args->text + arg_settings.text_at[i] % ARG_TEXT_SIZE);
		*value = arg_as_type(type, *value);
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
