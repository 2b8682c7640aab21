/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Patches processes that run already, and that no tracer holds. Nothing is logged. */
#pragma once

#include "method/patch/inject/state.h"

/* Patches the root and its descendants. Only the root's failure is returned. */
int running_patch_family(struct patched_family *family);
/* Patches what they have run or loaded since. */
void running_search(struct patched_family *family);
/* Notes a gap if any has run a new program. The search does so too. */
void running_note_execs(struct patched_family *family);
