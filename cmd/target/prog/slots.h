/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The programs that sit in maps. Nothing is logged. */
#pragma once

#include "target/prog/kernel_btf.h"
#include "target/prog/scan.h"

/* Adds those of every program array and struct_ops map on the machine. */
void prog_slots_read(struct kernel_btf *kernel, struct prog_slots *slots);
/* Whether a map is known to be a program array. */
bool prog_map_is_array(__u32 map_id);
/* A descriptor, or a negative errno. */
int prog_open_map(__u32 id, struct bpf_map_info *info);
