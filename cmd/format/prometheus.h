/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Prometheus's text format. Documentation/bpfprof-serve.rst lists the names, which never change. */
#pragma once

#include "format/registry.h"

/* The registry's counters, and the ids and notes of the targets in `present`. */
void prometheus_put(FILE *out, const struct registry *registry, const struct report *present);

/* A family with one sample. `labels` may be NULL. */
void prometheus_put_single(FILE *out, const char *name, const char *type, const char *help,
			   const char *labels, double value);
void prometheus_put_budget(FILE *out, const struct budget_use *budget);
/* The memory of the owners in a report by owner. Those of one name are added up. */
void prometheus_put_owners(FILE *out, const struct report *owners);
