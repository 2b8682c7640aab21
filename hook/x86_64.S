/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hook's header, its stubs and its trials. target/patch/patch.h says how a stub is called. */
#include "patch_abi.h"

	.text
header:
	.fill	HEADER_STUBS
	.long	count - header, entry - header, return - header, jump - header, again - header
	.long	plain_trial - header, counted_trial - header, timed_trial - header

/* pushf and popf take ten times as long. */
.macro save_flags
	push	%rax
	lahf
	seto	%al
.endm

.macro return_with_flags
	add	$127, %al
	sahf
	pop	%rax
	ret	$136
.endm

/* Makes a struct saved, with the flags in %rax. */
.macro call_hook function, returns
	push	%rax
	push	%r11
	push	%r10
	push	%r9
	push	%r8
	push	%rcx
	push	%rdx
	push	%rsi
	push	%rdi
	lea	header(%rip), %rdi
	mov	%rsp, %rsi
.ifnb \returns
	mov	$\returns, %edx
.endif
	call	\function
	pop	%rdi
	pop	%rsi
	pop	%rdx
	pop	%rcx
	pop	%r8
	pop	%r9
	pop	%r10
	pop	%r11
	pop	%rax
	return_with_flags
.endm

.macro stub name, function, returns
	.p2align 6
\name:
	save_flags
	call_hook \function, \returns
.endm

/* hook_count() for a thread that has its cell. No signal can divide the increment. */
	.p2align 6
count:
	save_flags
	push	%rcx
	push	%rdx
	rdfsbase %rcx
	inc	%rcx
	imul	$HASH_FACTOR, %ecx, %edx
	shr	$32 - THREAD_BITS, %edx
	shl	$THREAD_SIZE_BITS, %edx
	add	header + HEADER_STATE(%rip), %rdx
	cmp	THREADS_AT + THREAD_KEY(%rdx), %rcx
	jne	1f
	mov	THREADS_AT + THREAD_CELLS(%rdx), %edx
	test	%edx, %edx
	jz	1f
	add	header + HEADER_STATE(%rip), %rdx
	mov	32(%rsp), %ecx
	mov	(%rdx, %rcx, 4), %ecx
	jrcxz	1f
	add	header + HEADER_SHARED(%rip), %rcx
	incq	CELL_RUNS(%rcx)
	pop	%rdx
	pop	%rcx
	return_with_flags
1:	pop	%rdx
	pop	%rcx
	call_hook hook_count

	stub	entry, hook_entry
	stub	return, hook_exit, 1
	stub	jump, hook_exit, 0
	stub	again, hook_again

/* What a patch and its trampoline do, for function 0. */
.macro probe stub
	jmp	1f
	.p2align 6
1:	lea	-128(%rsp), %rsp
	push	$0
	call	\stub
.endm

.macro trial name
	.p2align 6
\name:
	endbr64
.endm

	trial	plain_trial
	ret

	trial	counted_trial
	probe	count
	jmp	2f
	.p2align 6
2:	ret

	trial	timed_trial
	probe	entry
	jmp	2f
	.p2align 6
2:	probe	return
	ret

	.include "hook.s"
