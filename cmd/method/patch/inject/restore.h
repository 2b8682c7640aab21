/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gives processes their own code back. Nothing is logged. */
#pragma once

#include "method/patch/inject/state.h"

/* One try. -EAGAIN if anything is left that a later one may remove. */
int restore_process(struct patched_family *family, pid_t pid);
/* The members, and whoever else has inherited the patches. */
void restore_all(struct patched_family *family);
