/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the kernel lets fentry do, found by loading small programs. A text says why not, with the
 * remedy, and is the caller's to free; NULL means yes. Nothing is logged.
 */
#pragma once

#include "target/prog/prog.h"

/* Attaches to a private program. */
char *fentry_try(void);
char *fentry_try_read_value(void);
bool fentry_has_read_value(void);
bool fentry_has_ret_helper(void);
/* Why a probe on this function could harm the kernel. */
char *fentry_hazard(const struct target *target);
/* Loads a probe for it without attaching. `arg_count` gets the number that the trampoline saves. */
char *fentry_try_target(const struct target *target, __u32 *arg_count);

/*
 * A program of type BPF_PROG_TYPE_TRACING. `target_fd` is a program, a module's BTF, or 0 for the
 * kernel itself. Returns as bpf_prog_load().
 */
int fentry_load(const char *name, enum bpf_attach_type when, const struct bpf_insn *insns,
		size_t count, int target_fd, __u32 btf_id);
/* For an error from loading or attaching a probe, where fentry works at all. */
char *fentry_explain(const struct prog *prog, int err);
