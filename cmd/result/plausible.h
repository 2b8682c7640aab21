/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The last check before a figure is printed: whether it is possible at all. */
#pragma once

#include "result/report.h"

/* What the run had to work with. A 0 is not known, and bounds nothing. */
struct limits {
	__u64 elapsed_ns; /* since the start of the run, not of the interval */
	unsigned int cpus;
};

/*
 * `rows` are those of `series`. One that cannot be right loses its costs, and gets an error and the
 * note `implausible`. That always points to a fault in bpfprof, the kernel or the machine.
 */
void rows_check_plausible(struct row *rows, size_t count, const struct series *series,
			  const struct limits *limits);
