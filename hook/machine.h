/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the hook needs of the processor: the registers that a stub has saved, and a clock. */
#pragma once

#include "patch_abi.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, cold, section(".text")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* A signal handler sees the thread's stores in the order of the code. */
#define barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define ARG_REGISTERS 8

#ifdef __x86_64__

#define RED_ZONE_BYTES 128
#define TSC_AUX_CPU_MASK 0xfff

struct saved {
	__u64 args[ARG_REGISTERS]; /* the last two are r10 and r11 */
	__u64 flags;
	__u64 result;
	__u64 trampoline;
	__u64 cookie;
};

ALWAYS_INLINE __u64 site_sp(const struct saved *saved)
{
	return (__u64)(saved + 1) + RED_ZONE_BYTES;
}

/* Code that is jumped to on a new stack may have nothing above it. No call leaves it so aligned. */
ALWAYS_INLINE __u64 site_caller(const struct saved *saved)
{
	return likely(site_sp(saved) % STACK_PAGE_BYTES) ? *(const __u64 *)site_sp(saved) : 0;
}

ALWAYS_INLINE __u64 thread_pointer(void)
{
	return __builtin_ia32_rdfsbase64();
}

ALWAYS_INLINE __u64 ticks_before(void)
{
	barrier();
	return __builtin_ia32_rdtsc();
}

/* Without the fence, the clock is read up to tens of nanoseconds before the function is done. */
ALWAYS_INLINE __u64 ticks_after(void)
{
	asm volatile("lfence" ::: "memory");
	return __builtin_ia32_rdtsc();
}

ALWAYS_INLINE __u16 current_cpu(void)
{
	unsigned int aux;

	__builtin_ia32_rdtscp(&aux);
	return aux & TSC_AUX_CPU_MASK;
}

#else

struct saved {
	union {
		__u64 args[ARG_REGISTERS];
		__u64 result;
	};
	__u64 scratch[8];
	__u64 cookie;
	__u64 x17;
	__u64 flags;
	__u64 trampoline;
	__u64 x16;
	__u64 x30;
};

ALWAYS_INLINE __u64 site_sp(const struct saved *saved)
{
	return (__u64)(saved + 1);
}

ALWAYS_INLINE __u64 site_caller(const struct saved *saved)
{
	return saved->x30 & USER_ADDRESS_MASK;
}

ALWAYS_INLINE __u64 thread_pointer(void)
{
	return (__u64)__builtin_thread_pointer();
}

ALWAYS_INLINE __u64 ticks_after(void)
{
	__u64 ticks;

	asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
	return ticks;
}

ALWAYS_INLINE __u64 ticks_before(void)
{
	return ticks_after();
}

/* No register tells it. */
ALWAYS_INLINE __u16 current_cpu(void)
{
	return NO_CPU;
}

#endif
