/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hook's header, its stubs and its trials. target/patch/patch.h says how a stub is called. */
	.include "hook_offsets.s"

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

/*
 * Sets %rcx to the thread's key, and %rdx to its first slot, as an offset in the table. rdfsbase
 * takes 4 ns longer than reading libc's copy. That read faults in a thread that has changed its
 * base, and only a tracer can step over it.
 */
.macro hash_thread
	mov	header + HEADER_TID_OFFSET(%rip), %ecx
	test	%ecx, header + HEADER_IS_TRACED(%rip)
	jz	8f
	mov	%fs:0, %rcx
9:	inc	%rcx
	imul	$HASH_FACTOR, %ecx, %edx
	shr	$32 - THREAD_BITS, %edx
	shl	$THREAD_SIZE_BITS, %edx
.endm

/* The rest of it, out of the way. */
.macro read_thread_pointer
8:	rdfsbase %rcx
	jmp	9b
.endm

/* hook_count() for a thread that has its cell. No signal can divide the increment. */
	.p2align 6
count:
	save_flags
	push	%rcx
	push	%rdx
	hash_thread
	add	header + HEADER_STATE(%rip), %rdx
	cmp	STATE_THREADS + THREAD_KEY(%rdx), %rcx
	jne	1f
	mov	STATE_THREADS + THREAD_CELLS(%rdx), %edx
	test	%edx, %edx
	jz	1f
	add	header + HEADER_STATE(%rip), %rdx
	mov	32(%rsp), %ecx
	mov	(%rdx, %rcx, 4), %ecx
	test	%ecx, %ecx
	jz	1f
	add	header + HEADER_SHARED(%rip), %rcx
	incq	CELL_RUNS(%rcx)
	pop	%rdx
	pop	%rcx
	return_with_flags
1:	pop	%rdx
	pop	%rcx
	call_hook hook_count
	read_thread_pointer

/*
 * Where calls are only timed, the stubs do the usual case of hook_entry() and hook_exit() themselves.
 * Compiled code saves 15 registers for it, and takes a quarter longer in all.
 */
.macro push_all registers:vararg
	.irp register, \registers
	push	%\register
	.endr
.endm

.macro pop_all registers:vararg
	.irp register, \registers
	pop	%\register
	.endr
.endm

.macro unless_only_times label
	cmpl	$HOOK_TIMES, header + HEADER_FLAGS(%rip)
	jne	\label
	cmpl	$0, header + HEADER_NO_CLOCK(%rip)
	jne	\label
.endm

/* Sets %rsi to the thread, %rdi to the private memory, and %rcx to the site's stack pointer. */
.macro enter_thread pushed, otherwise
	hash_thread
	mov	header + HEADER_STATE(%rip), %rdi
	lea	STATE_THREADS(%rdi, %rdx), %rsi
	cmp	THREAD_KEY(%rsi), %rcx
	jne	\otherwise
	cmpq	$0, THREAD_BUSY_SP(%rsi)
	jne	\otherwise
	lea	\pushed * 8 + 144(%rsp), %rcx
	mov	%rcx, THREAD_BUSY_SP(%rsi)
.endm

.macro leave_thread
	movq	$0, THREAD_BUSY_SP(%rsi)
.endm

.macro read_ticks
	rdtsc
	shl	$32, %rdx
	or	%rdx, %rax
.endm

	.p2align 6
entry:
	save_flags
	unless_only_times 3f
	push_all rax, rcx, rdx, rsi, rdi
	enter_thread 6, 2f
	mov	THREAD_TOP(%rsi), %edx
	cmp	THREAD_LAST(%rsi), %edx
	jae	1f
	cmp	%rcx, FRAME_SP(%rdi, %rdx)
	jbe	1f
	lea	FRAME_BYTES(%rdi, %rdx), %rdx
	mov	%rcx, FRAME_SP(%rdx)
	test	$STACK_PAGE_BYTES - 1, %ecx
	jz	1f
	mov	(%rcx), %rcx
	mov	%rcx, FRAME_CALLER(%rdx)
	mov	7 * 8(%rsp), %eax
	cmp	$MAX_FUNC, %eax
	ja	1f
	mov	%eax, FRAME_FUNC(%rdx)
	mov	THREAD_CELLS(%rsi), %ecx
	test	%ecx, %ecx
	jz	1f
	add	%rcx, %rdi
	mov	(%rdi, %rax, 4), %eax
	test	%eax, %eax
	jz	1f
	mov	%eax, FRAME_CELL(%rdx)
	movl	$1, FRAME_WEIGHT(%rdx)
	movb	$0, FRAME_MARKS(%rdx)
	mov	header + HEADER_SHARED(%rip), %rdi
	incq	CELL_RUNS(%rdi, %rax)
	mov	THREAD_PROBES_COST(%rsi), %rax
	add	SHARED_TIMED_HIT(%rdi), %rax
	mov	%rax, THREAD_PROBES_COST(%rsi)
	mov	%rax, FRAME_PROBES(%rdx)
	mov	THREAD_DONE(%rsi), %rax
	mov	%rax, FRAME_DONE(%rdx)
	addl	$FRAME_BYTES, THREAD_TOP(%rsi)
	mov	%rdx, %rcx
	read_ticks
	mov	%rax, FRAME_START(%rcx)
	leave_thread
	pop_all	rdi, rsi, rdx, rcx, rax
	return_with_flags
1:	leave_thread
2:	pop_all	rdi, rsi, rdx, rcx, rax
3:	call_hook hook_entry
	read_thread_pointer

/* %rdi is the frame, %r8 the tick, %r9 the net cost, and %rcx in the end the cell. */
.macro exit_stub name, returns
	.p2align 6
\name:
	save_flags
	unless_only_times 4f
	push_all rax, rcx, rdx, rsi, rdi, r8, r9
	enter_thread 8, 3f
	mov	THREAD_TOP(%rsi), %edx
	add	%rdx, %rdi
	cmp	%rcx, FRAME_SP(%rdi)
	jne	2f
	mov	9 * 8(%rsp), %eax
	and	$MAX_FUNC, %eax
	cmp	%eax, FRAME_FUNC(%rdi)
	jne	2f
	cmpb	$0, FRAME_MARKS(%rdi)
	jne	2f
	lfence
	read_ticks
	mov	%rax, %r8
	cmp	%rcx, FRAME_SP - FRAME_BYTES(%rdi)
	je	1f
	sub	FRAME_START(%rdi), %rax
	js	1f
	shl	$TICK_FRACTION_BITS, %rax
	mov	header + HEADER_SHARED(%rip), %rcx
	mov	FRAME_PROBES(%rdi), %r9
	sub	THREAD_PROBES_COST(%rsi), %r9
	sub	SHARED_WINDOW(%rcx), %r9
	add	%rax, %r9
	mov	$0, %eax
	cmovns	%r9, %rax
	mulq	header + HEADER_NS_PER_TICK(%rip)
	/* hist_bucket(), of the nanoseconds in %rdx. */
	mov	%rdx, %rcx
	or	$1 << HIST_STEP_BITS, %rcx
	bsr	%rcx, %rcx
	cmp	$HIST_VALUE_BITS, %ecx
	jae	1f
	sub	$HIST_STEP_BITS, %ecx
	mov	%rdx, %rax
	shr	%cl, %rax
	shl	$HIST_STEP_BITS, %ecx
	add	%ecx, %eax
	mov	FRAME_CELL(%rdi), %ecx
	add	header + HEADER_SHARED(%rip), %rcx
	cmp	CELL_MIN(%rcx), %rdx
	jb	1f
	cmp	CELL_MAX(%rcx), %rdx
	ja	1f
	mov	%eax, %edx
	shr	$HIST_STEP_BITS, %edx
	mov	CELL_BLOCKS(%rcx, %rdx, 4), %edx
	and	$-BLOCK_BYTES, %edx
	jz	1f
	cmp	header + HEADER_SHARED_SIZE(%rip), %edx
	jae	1f
	and	$(1 << HIST_STEP_BITS) - 1, %eax
	lea	(%rdx, %rax, 8), %edx
	mov	header + HEADER_SHARED(%rip), %rax
	incq	(%rax, %rdx)
	mov	SHARED_TIMED_HIT(%rax), %rax
	add	%rax, THREAD_PROBES_COST(%rsi)
	sub	FRAME_START(%rdi), %r8
	shl	$TICK_FRACTION_BITS, %r8
	add	%r8, CELL_RAW(%rcx)
	add	%r9, CELL_NET(%rcx)
	incq	CELL_COUNT(%rcx)
	mov	FRAME_DONE(%rdi), %rax
	mov	THREAD_DONE(%rsi), %rdx
	sub	%rax, %rdx
	add	%rdx, CELL_CALLEES(%rcx)
	add	%r9, %rax
	mov	%rax, THREAD_DONE(%rsi)
	subl	$FRAME_BYTES, THREAD_TOP(%rsi)
	leave_thread
	pop_all	r9, r8, rdi, rsi, rdx, rcx, rax
	return_with_flags
1:	mov	%r8, FRAME_GAP(%rdi)
	orb	$FRAME_ENDED, FRAME_MARKS(%rdi)
2:	leave_thread
3:	pop_all	r9, r8, rdi, rsi, rdx, rcx, rax
4:	call_hook hook_exit, \returns
	read_thread_pointer
.endm

	exit_stub return, 1
	exit_stub jump, 0

	.p2align 6
again:
	save_flags
	call_hook hook_again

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
