/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * On x86-64 the kernel single-steps a probed `ret`, which takes a second trap and costs several
 * times as much as the first. It steps nothing if the probe has moved the instruction pointer, so
 * the probe can emulate the `ret` itself. Whenever there is any doubt, that is left to the
 * kernel.
 */
#pragma once

#include "uprobe/settings.h"

#if defined(__TARGET_ARCH_x86)

#define X86_TRAP_FLAG 0x100
#define ARCH_SHSTK_SHSTK 1

static __always_inline bool has_shadow_stack(void)
{
	__u64 features;

	if (!thread_features_offset)
		return false;
	return bpf_probe_read_kernel(&features, sizeof(features),
				     (void *)bpf_get_current_task() + thread_features_offset) ||
	       features & ARCH_SHSTK_SHSTK;
}

/* Where the `ret` leads, or 0 if the kernel is to step it. */
static __always_inline __u64 ret_destination(struct pt_regs *regs, const struct point *point)
{
	struct {
		__u64 popped;
		__u64 top;
	} stack;

	if (!emulates_returns || !(point->flags & POINT_EMULATE_RET) ||
	    !(bpf_get_attach_cookie(regs) & COOKIE_EMULATES_RET) || regs->eflags & X86_TRAP_FLAG ||
	    has_shadow_stack() ||
	    bpf_probe_read_user(&stack, sizeof(stack), (void *)regs->rsp - sizeof(stack.popped)))
		return 0;
	/*
	 * The first is how it looks once another tracer has emulated it. With the second, the
	 * kernel would see no change, and step it too.
	 */
	return stack.popped == regs->rip || stack.top == regs->rip ? 0 : stack.top;
}

static __always_inline void emulate_ret(struct pt_regs *regs, __u64 destination)
{
	regs->rip = destination;
	regs->rsp += sizeof(destination);
}

#else

static __always_inline __u64 ret_destination(const void *regs, const struct point *point)
{
	return 0;
}

static __always_inline void emulate_ret(const void *regs, __u64 destination)
{
}

#endif
