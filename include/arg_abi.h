/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The arguments and the caller of a call, as probes read them. Both sides compile this file. */
#pragma once

#include "abi.h"

/* arm64 signs a return address in the bits above these. */
#define USER_ADDRESS_MASK ((1ULL << 48) - 1)

#define ARG_SLOTS 6
/* The strings of one call share this many bytes evenly. */
#define ARG_TEXT_SIZE 512
/* Pointers in memory on the way to a member. */
#define ARG_STEPS 4

enum arg_type {
	ARG_S64,
	ARG_S32,
	ARG_U32,
	ARG_U64,
	ARG_PTR,
	ARG_STR,
};

enum arg_source {
	ARG_NOWHERE, /* it cannot be read */
	ARG_IN_REGISTER,
	ARG_IN_MEMORY, /* at the register plus `offset`, plus any index */
	ARG_CONSTANT, /* it is `offset` */
};

enum arg_text {
	TEXT_TO_NUL, /* the value points at it */
	TEXT_LENGTH_IN_REGISTER, /* the same, with the length in `second_reg` */
	TEXT_LENGTH_IN_MEMORY, /* the same, with the length `extent` bytes after the pointer */
	TEXT_IN_ARRAY, /* it is at the value's own address, and has at most `extent` bytes */
};

/* Where a value is when its probe is hit. A register is named by its offset in the context. */
struct arg_place {
	__s64 offset;
	__s32 steps[ARG_STEPS]; /* each loads a pointer from the address so far, and is added to it
				 */
	__s32 extent;
	__u16 reg;
	__u16 second_reg; /* the index where there is a `scale`, or else a string's length */
	__u8 source;
	__u8 size; /* 1 to 8 bytes */
	__u8 low_bits; /* of those bytes, the bits below the value and above it */
	__u8 high_bits;
	__u8 is_signed;
	__u8 scale;
	__u8 text;
	__u8 step_count;
	__u8 is_member; /* the register holds a pointer, which may be NULL, as may each step's */
	__u8 in_kernel; /* its pointers may be the kernel's */
	__u8 type; /* of an argument that was named: what suits its declaration */
	__u8 padding[5];
};

/* The number, from a word whose low `size` bytes hold it. */
static inline __attribute__((always_inline)) __u64 arg_place_number(const struct arg_place *place,
								    __u64 word)
{
	__u64 above = (64 - 8 * place->size + place->high_bits) & 63;
	__u64 around = (above + place->low_bits) & 63;

	word <<= above;
	return place->is_signed ? (__u64)((__s64)word >> around) : word >> around;
}

/* What is left of a number as that type. */
static inline __attribute__((always_inline)) __u64 arg_as_type(enum arg_type type, __u64 number)
{
	return type == ARG_S32 ? (__u64)(__s32)number : type == ARG_U32 ? (__u32)number : number;
}

/* Nothing says how wide a function's result is, and an int leaves the upper half zero. */
static inline __attribute__((always_inline)) __s64 result_as_number(__u64 word)
{
	return word >> 32 ? (__s64)word : (__s32)word;
}

/* Whether arg_place_number() of the register at `reg` is all that there is to read. */
static inline __attribute__((always_inline)) int arg_is_register(const struct arg_place *place,
								 enum arg_type type)
{
	return place->source == ARG_IN_REGISTER && type != ARG_STR;
}

struct arg_places {
	struct arg_place args[ARG_SLOTS];
	struct arg_place caller; /* the return address */
	struct arg_place id; /* a USDT probe's first argument */
};

struct arg_settings {
	__u32 count;
	__u32 size; /* of the part of struct call_args that is in use */
	__u32 has_names; /* so a place may have members */
	__u32 text_room; /* for each string, with its NUL */
	__u32 text_at[ARG_SLOTS];
	__u32 types[ARG_SLOTS];
};

/* A string's value is its length, which is text_room - 1 if it may have gone on. */
struct call_args {
	__u64 values[ARG_SLOTS];
	__u32 valid; /* bit i: argument i was read */
	__u32 faulted; /* bit i: it was not, since a probe cannot wait for a page */
	char text[ARG_TEXT_SIZE];
};

/* What `trace` gets for a call of a function. */
struct call_record {
	struct run_record run;
	struct call_args args;
};

/* How much of a user stack perf copies for a record. */
#define STACK_COPY_BYTES (32U << 10)
#define STACK_PAGE_BYTES 4096
/* The most that can follow the stack pointer's page and an absent one. */
#define STACK_REST_PAGES (STACK_COPY_BYTES / STACK_PAGE_BYTES - 1)

/* The pages past the first absent one, where perf's copy ends. Only those in use are sent. */
struct stack_rest {
	__u64 address;
	__u64 present; /* bit i: page i could be read */
	char pages[STACK_REST_PAGES][STACK_PAGE_BYTES];
};

/* Sent in place of a call_record if there are such pages. */
struct stack_record {
	struct call_record call;
	struct stack_rest rest;
};

struct stack_buffer {
	__u64 busy;
	struct stack_record record;
};

/* Enough of a kernel stack to get past the probe's own frames. */
#define CALLER_ADDRESSES 6

/* A return address in a process. */
struct user_caller {
	__u64 address;
	/* When the file there was last modified. Both are 0 if that is unknown. */
	__u64 seconds;
	__u64 nanoseconds;
};

/* What a hashed key stands for. The probes send as much of it as the key's dimension uses. */
struct key_detail {
	__s64 key;
	__u64 time_ns;
	__u32 pid;
	__u32 dimension;
	union {
		struct user_caller caller;
		__u64 addresses[CALLER_ADDRESSES];
		struct {
			__u64 length;
			char text[ARG_TEXT_SIZE];
		};
	};
};
