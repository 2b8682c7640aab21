// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/hook_code.h"

asm(".pushsection .rodata\n"
    ".globl hook_code, hook_code_size\n"
    "hook_code: .incbin \"hook.bin\"\n"
    "1: .balign 4\n"
    "hook_code_size: .long 1b - hook_code\n"
    ".popsection");
