// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The functions that calibration probes, in bpfprof's own text: one for each class of instruction.
 */
#include "method/uprobe/state.h"
#include "target/code/arg_places.h"
#include "target/func/own_code.h"

/*
 * Four rows in the order of enum insn_class: for probes on the exit, for the return probe, for an
 * idle point, and for no probe. The `ret` that is emulated comes before the last.
 * CALIBRATION_CALLER follows. Each begins with a landing pad for indirect calls.
 */
#define STRIDE 64
#define PAD_BYTES 4
#define PLAIN_ROW HIT_KINDS
#define CALLER_AT (PLAIN_ROW + INSN_CLASSES)
#define CODE_BYTES ((size_t)(CALLER_AT + 1) * STRIDE)

struct shape {
	unsigned int ret_at; /* bytes from the entry */
	unsigned int instructions; /* besides the pad and the return */
};

#if defined(__x86_64__)
#define PAD "endbr64"
#define BODY_STEPPED "lea 1(%rdi), %rax"
#define BODY_EMULATED "push %rbp; pop %rbp"
#define BODY_NOP ".byte 0x0f, 0x1f, 0x40, 0x00"
#define BODY_CALLER "push %rbx; mov %rdi, %rbx; .rept 4; call *%rbx; .endr; pop %rbx"
static const struct shape shapes[INSN_CLASSES + 1] = {
	{ 4, 1 }, { 2, 2 }, { 4, 1 }, { 0, 0 }, { 13, 7 },
};
#elif defined(__aarch64__)
#define PAD "hint 34"
#define BODY_STEPPED "add x0, x0, 1"
#define BODY_EMULATED "adr x1, ."
#define BODY_NOP "nop"
#define BODY_CALLER \
	"stp x19, x30, [sp, -16]!; mov x19, x0; .rept 4; blr x19; .endr; ldp x19, x30, [sp], 16"
static const struct shape shapes[INSN_CLASSES + 1] = {
	{ 4, 1 }, { 4, 1 }, { 4, 1 }, { 0, 0 }, { 28, 7 },
};
#endif
_Static_assert(CALIBRATION_NESTED_CALLS == 4, "BODY_CALLER makes that many calls");
_Static_assert(CALIBRATION_SLED_POINTS == 128, "SLED has that many");

#define FUNCTION(body) PAD "\n" body "\nret\n.balign 64\n"
/* Never run, only probed. */
#define SLED ".rept 128; ret; .balign 4; .endr\n"
#define ROW FUNCTION(BODY_STEPPED) FUNCTION(BODY_EMULATED) FUNCTION(BODY_NOP) FUNCTION("")

__asm__(".pushsection .text\n"
	".balign 64\n"
	".globl calibration_code\n"
	".hidden calibration_code\n"
	"calibration_code:\n" ROW ROW ROW FUNCTION("") ROW FUNCTION(BODY_CALLER) SLED
	".popsection\n");

extern const char calibration_code[] __attribute__((visibility("hidden")));

typedef void calibration_fn(const void *callee);

static enum insn_class class_of(unsigned int hit_kind)
{
	return hit_kind == HIT_EMULATED_RET ? INSN_RET : hit_kind % INSN_CLASSES;
}

static const void *code_of(unsigned int hit_kind, bool probed)
{
	return calibration_code +
	       (size_t)STRIDE * (probed ? hit_kind : PLAIN_ROW + class_of(hit_kind));
}

/* The functions have no type information in front of them for the sanitizer to read. */
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
void
calibration_call_code(const void *code, const void *callee)
{
	((calibration_fn *)code)(callee);
}

void calibration_call(unsigned int hit_kind, bool probed)
{
	calibration_call_code(code_of(hit_kind, probed), NULL);
}

void calibration_call_nested(unsigned int hit_kind, bool probed)
{
	calibration_call_code(code_of(CALLER_AT, true), code_of(hit_kind, probed));
}

unsigned int calibration_instructions(unsigned int hit_kind)
{
	return shapes[class_of(hit_kind)].instructions;
}

static void plan_calibration_func(struct uprobes *uprobes, unsigned int index, struct binary *self,
				  __u64 code_offset)
{
	bool is_caller = index == CALIBRATION_CALLER;
	struct probed_func *func = &uprobes->funcs[uprobes->target_count + index];
	struct func_plan *plan = &uprobes->calibration_plans[index];

	plan->binary = binary_hold(self);
	plan->entry = code_offset + (__u64)STRIDE * (is_caller ? CALLER_AT : index) + PAD_BYTES;
	plan->entry_class = is_caller ? INSN_EMULATED : class_of(index);
	*vec_push(&plan->sites) = (struct site){
		.offset = plan->entry + shapes[is_caller ? INSN_CLASSES : plan->entry_class].ret_at,
		.kind = SITE_RET,
		.insn_class = INSN_RET,
	};
	plan->places =
		arg_places_of_function(CONVENTION_C, &(struct prototype){}, &uprobes->config->args);
	func->plan = plan;
	func->idle = index >= HIT_IDLE && index < HIT_EMULATED_RET;
	func->emulated_rets = index == HIT_EMULATED_RET;
	if ((!uprobes->measuring && !func->emulated_rets) || func->idle)
		func->pairing = PAIR_NONE;
	else
		func->pairing =
			index < HIT_FAST || index >= HIT_EMULATED_RET ? PAIR_SITES : PAIR_RETURN;
}

int uprobes_plan_calibration_funcs(struct uprobes *uprobes)
{
	AUTO(binary_releasep) struct binary *self = NULL;
	bool wanted[CALIBRATION_FUNCS] = { [CALIBRATION_CALLER] =
						   uprobes->measuring && !uprobes->config->raw,
					   [HIT_EMULATED_RET] = uprobes->may_emulate_ret };
	__u64 offset = 0;
	int err = own_code_open(calibration_code, CODE_BYTES, &self, &offset);

	if (err)
		return err;
	uprobes->sled_offset = offset + CODE_BYTES;
	vec_for(point, &uprobes->layout.points) {
		wanted[point->hit_kind] = true;
		if (uprobes->config->budget && point->flags & POINT_ENTRY)
			wanted[HIT_IDLE + point->hit_kind % INSN_CLASSES] = true;
		wanted[INSN_RET] |= uprobes->measuring && point->hit_kind < HIT_FAST;
	}
	for (unsigned int index = 0; index < CALIBRATION_FUNCS; index++) {
		if (wanted[index])
			plan_calibration_func(uprobes, index, self, offset);
	}
	return 0;
}
