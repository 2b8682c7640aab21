/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What older kernels lack, found by loading programs that never run. Nothing is logged. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

/* Atomic compare-and-exchange: Linux 5.12 on x86-64, and 5.18 on arm64. */
bool kernel_has_exchange(void);
/*
 * Whether probes may use hash maps that allocate as they grow, as they may from Linux 6.1. Before
 * that it can deadlock, and merely loading such a probe causes a kernel warning.
 */
bool kernel_has_growing_maps(void);
bool kernel_has_helper(enum bpf_func_id helper);
/* On x86-64, from Linux 6.18. Always false elsewhere, where the kernel emulates a return itself. */
bool kernel_lets_uprobes_write_registers(void);
