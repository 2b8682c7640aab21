/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a conditional jump's encoding to a test that a probe can make. */
#pragma once

#include "target/code/insn.h"

/* `code` is exactly one instruction of FLOW_BRANCH. False if no test can stand for it. */
bool x86_branch_test(struct code code, struct branch_test *test);
bool arm64_branch_test(struct code code, struct branch_test *test);
