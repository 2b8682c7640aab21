/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The context of a test run: the defaults, `ctx_in FILE` and `ctx FIELD=VALUE`. */
#pragma once

#include "host/input.h"
#include "target/object/runnable.h"

#define CONTEXT_MAX_BYTES 65535

union context_data {
	unsigned char bytes[CONTEXT_MAX_BYTES];
	struct __sk_buff skb;
	struct xdp_md xdp;
	struct bpf_sk_lookup lookup;
	struct bpf_flow_keys flow;
	__u64 args[12];
	/* The start of struct nf_hook_state, whose other members must be zero. */
	struct {
		__u8 hook;
		__u8 pf;
	} netfilter;
};

enum context_format {
	FIELD_NUMBER,
	FIELD_PORT, /* in network byte order */
	FIELD_ADDRESS,
};

struct context_name {
	const char *name;
	__u64 value;
};

/* A member that the kernel lets a test run set. */
struct context_field {
	const char *name;
	enum runnable_context context;
	size_t offset;
	size_t size;
	size_t elements; /* 0 unless it is an array */
	enum context_format format;
	const struct context_name *names; /* of values; ends with one that has no name */
};

struct context_value {
	const struct context_field *field;
	size_t offset;
	unsigned char bytes[16];
};

struct context {
	struct bytes file; /* empty without ctx_in */
	VEC(struct context_value) values;
};

/* It ends with one that has no name. */
extern const struct context_field context_fields[];

/* `in_use` has the bit of each enum runnable_context that a program takes. */
int context_set(struct context *context, unsigned int in_use, const char *assignment);
/* Returns the size, which may be 0. `family` is that of the packet. */
size_t context_fill(const struct context *context, enum runnable_context kind, int family,
		    union context_data *data);
void context_clear(struct context *context);
