/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hook's header, its stubs and its trials. target/patch/patch.h says how a stub is called. */
	.include "hook_offsets.s"

	.text
header:
	.fill	HEADER_STUBS
	.long	count - header, entry - header, return - header, jump - header, again - header
	.long	plain_trial - header, counted_trial - header, timed_trial - header

/* Makes a struct saved. The hook is built to leave x18 alone. */
.macro stub name, function, returns
	.p2align 6
\name:
	stp	x0, x1, [sp, #-160]!
	stp	x2, x3, [sp, #16]
	stp	x4, x5, [sp, #32]
	stp	x6, x7, [sp, #48]
	stp	x8, x9, [sp, #64]
	stp	x10, x11, [sp, #80]
	stp	x12, x13, [sp, #96]
	stp	x14, x15, [sp, #112]
	stp	x16, x17, [sp, #128]
	mrs	x0, nzcv
	stp	x0, x30, [sp, #144]
	adr	x0, header
	mov	x1, sp
.ifnb \returns
	mov	w2, #\returns
.endif
	bl	\function
	ldp	x0, x30, [sp, #144]
	msr	nzcv, x0
	ldp	x16, x17, [sp, #128]
	ldp	x14, x15, [sp, #112]
	ldp	x12, x13, [sp, #96]
	ldp	x10, x11, [sp, #80]
	ldp	x8, x9, [sp, #64]
	ldp	x6, x7, [sp, #48]
	ldp	x4, x5, [sp, #32]
	ldp	x2, x3, [sp, #16]
	ldp	x0, x1, [sp], #160
	ret
.endm

	stub	count, hook_count
	stub	entry, hook_entry
	stub	return, hook_exit, 1
	stub	jump, hook_exit, 0
	stub	again, hook_again

/* What a patch and its trampoline do, for function 0. */
.macro probe stub
	b	1f
	.p2align 6
1:	stp	x16, x30, [sp, #-16]!
	mov	w16, #0
	bl	\stub
	ldp	x16, x30, [sp], #16
.endm

	.p2align 6
plain_trial:
	ret

	.p2align 6
counted_trial:
	probe	count
	b	2f
	.p2align 6
2:	ret

	.p2align 6
timed_trial:
	probe	entry
	b	2f
	.p2align 6
2:	probe	return
	ret

	.include "hook.s"
