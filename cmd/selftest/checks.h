/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sets what each method reports for code of known length against what that code really costs. */
#pragma once

#include "base/vec.h"

enum check_verdict {
	CHECK_OK,
	CHECK_WRONG,
	CHECK_NOISY, /* off, but not by more than the noise */
	CHECK_UNAVAILABLE,
};

/* One metric by one method. The figures are for one run, and NAN where there is none. */
struct check {
	const char *method;
	const char *metric;
	const char *unit;
	bool counters_alone; /* no clock is read beside them, as in `bpftool prog profile` */
	enum check_verdict verdict;
	double expected;
	double measured;
	double tolerance;
	double overhead;
	char *reason; /* why it has no figures, or no clear ones; owned */
};

struct checks {
	VEC(struct check) list;
};

/* Logs nothing. It leaves the process in a private network namespace, and on one CPU. */
void checks_run(struct checks *checks);
void checks_clear(struct checks *checks);
