/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The settings that the probes on user functions and those on kernel functions have in common. */
#pragma once

#include <bpf/libbpf.h>

#include "level_abi.h"
#include "method/method.h"
#include "perf/counters.h"
#include "result/record.h"

#define ARG_FAULT_REASON \
	"its page was not in memory, and a probe cannot fetch one: the program had yet to touch it, as at the first use of a literal, or the pointer is bad"

/* Without `measuring`, the probes read no metric. */
struct level_settings level_settings_of(const struct method_config *config,
					const struct counters *counters, bool measuring);
struct arg_settings arg_settings_of(const struct arg_specs *specs);
/* What was read of one argument. The caller frees `text`, which only a string or a pointer has. */
struct arg_value arg_value_of(const struct arg_settings *settings, const struct call_args *args,
			      size_t index);
/* Makes room in the map for a struct stack_buffer if the probes need one, and returns whether so.
 */
bool stack_buffers_prepare(const struct method_config *config, struct bpf_map *map);
