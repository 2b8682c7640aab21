/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether a program runs with interrupts off, where only an x86 PMU can take a sample. */
#pragma once

#include "target/target.h"

enum interrupts {
	INTERRUPTS_ON,
	INTERRUPTS_MAY_BE_OFF,
	INTERRUPTS_OFF,
};

#define INTERRUPTS_OFF_ERROR \
	"it runs with interrupts off, where only an x86 PMU takes samples; use 'method stats' or fentry"
#define INTERRUPTS_OFF_NOTE \
	"it may run with interrupts off, where only an x86 PMU takes samples; that cost would be missing"

/* As far as its type and its attachments tell. */
enum interrupts interrupts_of(const struct target *target);
