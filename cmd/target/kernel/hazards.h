/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel functions that are never probed. */
#pragma once

/* Why a probe on the function with that name could harm the kernel, or NULL. */
const char *kernel_hazard(const char *name);
