/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `serve` has counted since it began, and the pages that show it. */
#pragma once

#include "format/registry.h"
#include "engine/engine.h"
#include "serve/http.h"

struct exporter {
	struct engine *engine;
	struct registry registry;
	__u64 started_ns; /* CLOCK_REALTIME */
	__u64 failures;
	char *failure; /* of the latest update, or NULL */
};

/* Their context is an exporter. */
extern const struct page exporter_pages[];

void exporter_init(struct exporter *exporter, struct engine *engine);
void exporter_clear(struct exporter *exporter);

/* Follows the programs and adds up what is new. A failure is logged once, and shows in /healthz. */
int exporter_update(struct exporter *exporter);
/* The totals of the targets that exist now. */
int exporter_report(struct exporter *exporter, const struct view *view, struct report **report);
