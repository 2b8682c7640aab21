/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The records of .eh_frame and .debug_frame, as far as libdw does not read them safely. */
#pragma once

#include "target/elf/image.h"

/* How the records of a CIE give their range: the operand of `R` in its augmentation. */
unsigned int cfi_range_encoding(const Dwarf_CIE *cie);
/*
 * Whether no record of that table names an absurd register or remembers too many states. libdw
 * makes room for all, and so takes up to 2 GB for a few damaged bytes. True if there is no table.
 */
bool cfi_eh_frame_is_bounded(Elf *elf);
bool cfi_debug_frame_is_bounded(Elf *elf);

typedef void (*landing_pad_fn)(void *context, __u64 address);
/* Visits the places that exceptions lead to, by the tables that .eh_frame's records point to. */
void cfi_for_landing_pads(const struct image *image, landing_pad_fn visit, void *context);
