/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The books of `budget`: what a method may spend, and what its probes and bpfprof itself have
 * spent. The base is the time of which the budget is a share.
 */
#pragma once

#include "method/method.h"

struct account {
	struct budget *budget;
	bool is_open;
	double base_ns;
	double spent_ns;
	__u64 own_cpu_ns;
};

/* bpfprof's own CPU time counts from here on. */
void account_open(struct account *account, struct budget *budget);
void account_close(struct account *account);
/* This account's part of the budget, as a share of the base. */
double account_limit(const struct account *account);

/* Adds to the base, and pays `cost_ns` and bpfprof's own time. */
void account_advance(struct account *account, double base_ns, double cost_ns);
/* Adds what it has used to the snapshot's figure. */
void account_report(const struct account *account, struct snapshot *snapshot);
