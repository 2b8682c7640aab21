/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The ways in which a target's runs can be broken down. Both sides compile this file. */
#pragma once

enum dimension {
	BY_CPU,
	BY_RET,
	DIMENSION_COUNT,
};
