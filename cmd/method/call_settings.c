// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/call_settings.h"

#include <sys/param.h>

struct level_settings level_settings_of(const struct method_config *config,
					const struct counters *counters, bool measuring)
{
	const struct metric_set *metrics = &config->metrics;
	struct level_settings settings = {
		.count = measuring ? metrics->count : 0,
		.reads_clock = config->trace_fd >= 0,
		.follows_switches = counters->count != 0,
		.pinned = counters->pinned,
		.is_hybrid = counters->kinds > 1,
	};

	memcpy(settings.kind_of_cpu, counters->kind_of, HYBRID_CPUS);
	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source == METRIC_TIME)
			settings.setups[i].source = SOURCE_TIME;
		if (metrics->items[i].source == METRIC_CPU_TIME) {
			settings.setups[i].source = SOURCE_CPU_TIME;
			settings.follows_switches = true;
		}
		settings.reads_clock |= settings.setups[i].source != SOURCE_NONE;
	}
	for (size_t i = 0; i < counters->count; i++) {
		const struct counter *counter = &counters->items[i];

		settings.setups[counter->metric] = (struct metric_setup){
			.source = SOURCE_COUNTER,
			.first_event = i * counters->cpu_limit,
			.may_multiplex = counter->may_multiplex,
			.leader = counters->items[counter->leader].metric,
		};
	}
	return settings;
}

struct arg_settings arg_settings_of(const struct arg_specs *specs)
{
	struct arg_settings settings = { .count = specs->count };
	size_t texts = 0;

	for (size_t i = 0; i < specs->count; i++) {
		texts += specs->items[i].type == ARG_STR;
		settings.has_names |= !specs->items[i].number;
	}
	settings.text_room = ARG_TEXT_SIZE / MAX(texts, 1);
	if (specs->count)
		settings.size = texts ? sizeof(struct call_args) : offsetof(struct call_args, text);
	for (size_t i = specs->count; i--;) {
		settings.types[i] = specs->items[i].type;
		if (settings.types[i] == ARG_STR)
			settings.text_at[i] = --texts * settings.text_room;
	}
	return settings;
}

/* A string that may have gone on, or that has a NUL in it, ends in three dots. */
static char *text_of(const char *text, __u64 length, size_t room)
{
	size_t shown = strnlen(text, MIN(length, room - 2));

	return xasprintf("%.*s%s", (int)shown, text, shown < length ? "..." : "");
}

struct arg_value arg_value_of(const struct arg_settings *settings, const struct call_args *args,
			      size_t index)
{
	struct arg_value value = { .type = settings->types[index],
				   .known = args->valid >> index & 1,
				   .number = args->values[index] };

	if (value.known && value.type == ARG_STR)
		value.text = text_of(args->text + settings->text_at[index], value.number,
				     settings->text_room);
	if (value.known && value.type == ARG_PTR)
		value.text = xasprintf("0x%llx", value.number);
	return value;
}

bool stack_buffers_prepare(const struct method_config *config, struct bpf_map *map)
{
	return config->stack && config->trace_fd >= 0 &&
	       !bpf_map__set_value_size(map, sizeof(struct stack_buffer));
}
