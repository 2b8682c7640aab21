/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A thread under ptrace, for the thread that traces it. Nothing is logged. */
#pragma once

#include <linux/types.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

/* The status of a stop at a system call, with PTRACE_O_TRACESYSGOOD. */
#define SYSCALL_STOP (SIGTRAP | 0x80)
/* For waitid(). */
#define TRACEES (__WALL | __WNOTHREAD)

#ifdef __x86_64__
#define PC(r) ((r)->rip)
#define CALL(r) ((long)(r)->orig_rax)
#define RESULT(r) ((r)->rax)
#define STACK(r) ((r)->rsp)
#define ARG(r, n) \
	(((__u64 *[]){ &(r)->rdi, &(r)->rsi, &(r)->rdx, &(r)->r10, &(r)->r8, &(r)->r9 })[n])
#define SYSCALL_INSN "\x0f\x05"
#else
#define PC(r) ((r)->pc)
#define CALL(r) ((long)(r)->regs[8])
#define RESULT(r) ((r)->regs[0])
#define STACK(r) ((r)->sp)
#define ARG(r, n) (&(r)->regs[n])
#define SYSCALL_INSN "\x01\x00\x00\xd4"
#endif
#define SYSCALL_SIZE (sizeof(SYSCALL_INSN) - 1)

/* What the kernel shows of a thread that sleeps or is stopped. */
struct blocked_call {
	long number; /* -1 outside a system call */
	__u64 args[6];
	__u64 stack;
	__u64 pc;
};

/* 1 if it is newly ours. One that has ended, or came with its traced parent, is no failure. */
int tracee_seize(pid_t tid, long options);
/* PTRACE_GETREGSET or PTRACE_SETREGSET. False for a 32-bit process, whose registers are fewer. */
bool tracee_regs(int request, pid_t tid, struct user_regs_struct *regs);
/* -EAGAIN while it runs. The caller need not be its tracer. */
int thread_read_call(pid_t tid, struct blocked_call *call);
