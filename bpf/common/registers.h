/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The registers that a thread had in user space. */
#pragma once

#include <asm/ptrace.h>

#if defined(__TARGET_ARCH_x86)
#define USER_STACK_POINTER(regs) (((const struct pt_regs *)(regs))->rsp)
#else
#define USER_STACK_POINTER(regs) (((const struct user_pt_regs *)(regs))->sp)
#endif
