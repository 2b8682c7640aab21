/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Fields that several kinds of row have. */
#pragma once

#include "cli/args.h"
#include "format/fields.h"
#include "host/machine.h"

/* When and where something was measured. */
struct period {
	__u64 timestamp_ns; /* CLOCK_REALTIME, at its end */
	__u64 duration_ns;
	const struct machine *machine;
};

extern const struct field schema_fields[]; /* of no structure: the format's version */
extern const struct field period_fields[];
extern const struct field metric_fields[];
extern const struct field *const place_fields[PLACE_KINDS]; /* of a struct source_line */
extern const struct field target_fields[];
extern const struct field prog_fields[]; /* those of a target that a loaded program can have */
extern const struct field attach_info_fields[]; /* of a target; none unless it was located */

/* A field's to_json for double[2]. Null unless both ends are finite. */
struct json_object *interval_to_json(const void *ends);
