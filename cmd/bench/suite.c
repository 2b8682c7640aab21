// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/suite.h"

#include <errno.h>
#include <math.h>
#include <fnmatch.h>

#include "base/clock.h"
#include "base/text.h"
#include "bench/call.h"
#include "bench/callees.h"
#include "bench/input/packet_file.h"
#include "host/caps.h"
#include "host/signals.h"
#include "target/object/defaults.h"
#include "target/prog/prog.h"

#define DEFAULT_LIMIT_NS (3 * NS_PER_S)
/* What is left of a 4 KiB page beside the kernel's own data, in any configuration. */
#define LINEAR_PACKET_BYTES 3072
#define RUNNABLE_TYPES \
	"xdp, tc, socket, cgroup_skb, lwt, flow_dissector, sk_lookup, netfilter, raw_tp and syscall"

/* A build may have gained or lost a variable, so one file is enough. */
static int apply_setting(struct suite *suite, const char *assignment)
{
	const struct object_file *lacking = NULL;
	size_t found = 0;

	for (struct object_file *file = suite->files; file < suite->files + suite->file_count;
	     file++) {
		bool has_it = false;

		for_each_part(part, file) {
			int err = settings_add(&part->settings, part->bpf, part->path, assignment);

			if (err && err != -ENOENT)
				return err;
			has_it |= !err;
		}
		found += has_it;
		lacking = has_it ? lacking : file;
	}
	if (!lacking)
		return 0;
	if (!found)
		return settings_reject(lacking->bpf, lacking->path, assignment);
	return step_down(&suite->config.probe,
			 "%s has no variable for %s, so only the other file gets it", lacking->path,
			 assignment);
}

static int apply_map_size(struct suite *suite, const char *assignment)
{
	size_t found = 0;

	for (size_t i = 0; i < suite->file_count; i++) {
		for_each_part(part, &suite->files[i]) {
			int err = map_sizes_set(&part->sizes, part->path, assignment);

			if (err && err != -ENOENT)
				return err;
			found += !err;
		}
	}
	return found ? 0 : map_sizes_reject(&suite->files->sizes, suite->files->path, assignment);
}

static int select_one(struct suite *suite)
{
	struct suite_entry *entry = vec_push(&suite->entries);

	for (size_t i = 0; i < suite->file_count; i++) {
		const struct bpf_program *program;
		int err = object_file_choose(&suite->files[i], suite->files[!i].name, &program);

		if (err)
			return err;
		entry->objects[i] = object_of(&suite->files[i], program, &suite->targets);
	}
	return 0;
}

static struct suite_entry *entry_for(struct suite *suite, const char *name)
{
	vec_for(entry, &suite->entries) {
		if (entry->objects[0].file && !strcmp(entry->objects[0].target->name, name))
			return entry;
	}
	return vec_push(&suite->entries);
}

/* A pattern holds for both files, unless the other has its own. Programs pair up by name. */
static int select_matching(struct suite *suite)
{
	for (size_t i = 0; i < suite->file_count; i++) {
		const struct object_file *file = &suite->files[i];
		const char *glob = file->name ?: suite->files[!i].name;
		struct bpf_program *program;

		bpf_object__for_each_program(program, file->bpf)
		{
			const char *name = bpf_program__name(program);

			if (bpf_program__type(program) && !fnmatch(glob, name, 0))
				entry_for(suite, name)->objects[i] =
					object_of(file, program, &suite->targets);
		}
	}
	if (!suite->entries.count)
		return object_file_reject(suite->files,
					  suite->files[0].name ?: suite->files[1].name);
	return 0;
}

static const struct object *any_side(const struct suite_entry *entry)
{
	return &entry->objects[entry->objects[0].file ? 0 : 1];
}

static int check_types(const struct suite *suite)
{
	const struct bench_config *config = &suite->config;
	const struct object *first = any_side(suite->entries.items);
	bool any_runs = false;

	vec_for(entry, &suite->entries) {
		const struct object *pair = entry->objects;

		any_runs |= any_side(entry)->runnable != NULL;
		if (pair[0].file && pair[1].file && pair[0].runnable != pair[1].runnable)
			return log_err(
				-EINVAL,
				"%s:%s is of type %s and %s:%s of type %s; compare programs of one type",
				pair[0].file->path, pair[0].target->name, pair[0].target->type,
				pair[1].file->path, pair[1].target->name, pair[1].target->type);
	}
	if (!any_runs && (config->needs_verdicts ||
			  !metric_set_has(&config->probe.metrics, metric_is_from_load)))
		return log_err(
			-EOPNOTSUPP,
			"the kernel cannot test-run %s in %s (section '%s'), only " RUNNABLE_TYPES
			" programs; ask only for verified_instructions, stack_bytes or code_bytes, or load it and use 'prog profile'",
			first->target->name, first->file->path,
			bpf_program__section_name(bpf_object__find_program_by_name(
				first->file->bpf, first->target->name)));
	vec_for(entry, &suite->entries) {
		const struct object *object = any_side(entry);

		if (!object->runnable && metric_set_has(&config->probe.metrics, metric_needs_runs))
			return step_down(
				&config->probe,
				"the kernel cannot test-run some programs, such as %s, so their runs are not measured",
				object->target->name);
	}
	return 0;
}

/* Settles what a loader would, for each program that was selected. */
static int complete_objects(struct suite *suite, const struct args *args)
{
	bool type_applies = !args->prog_type;
	unsigned int contexts = 0;
	int err = 0;

	vec_for(entry, &suite->entries) {
		for (size_t i = 0; !err && i < BENCH_SIDES; i++) {
			const struct object *object = &entry->objects[i];

			if (!object->file)
				continue;
			type_applies |= !strcmp(object->target->type,
						prog_type_name(suite->files[i].type.type));
			contexts |= object->runnable ? 1U << object->runnable->context : 0;
			err = defaults_settle(&suite->files[i], object);
		}
	}
	if (!err && !type_applies)
		return log_err(
			-EUSAGE,
			"the section of %s makes it of type %s; leave out 'type %s', which is for a section that names no type",
			any_side(suite->entries.items)->target->name,
			any_side(suite->entries.items)->target->type, args->prog_type);
	vec_for(assignment, &args->ctx_fields)
		err = err ?: context_set(&suite->config.context, contexts, *assignment);
	return err;
}

/* The kernel compares a frame's destination with the address of the loopback. XDP cannot tell. */
static int address_host(struct suite *suite)
{
	bool is_seen = false;

	vec_for(entry, &suite->entries)
		is_seen |=
			any_side(entry)->runnable && any_side(entry)->runnable->layer != LAYER_WIRE;
	if (!is_seen || !packets_find_host(&suite->config.packets, suite->host_address))
		return 0;
	/* Without CAP_SYS_ADMIN nothing is run. */
	if (!caps_have(NEED_NET_ADMIN))
		return !caps_have(NEED_SYS_ADMIN)
			       ? 0
			       : step_down(
					 &suite->config.probe,
					 "without CAP_NET_ADMIN the packets are PACKET_OTHERHOST, and not for this host; run as root");
	for (size_t i = 0; i < suite->file_count; i++)
		suite->files[i].host_address = suite->host_address;
	return 0;
}

/* 0 if no program takes a packet. */
static size_t max_packet(const struct suite *suite)
{
	size_t longest = 0;

	vec_for(entry, &suite->entries) {
		for (const struct object *object = entry->objects;
		     object < entry->objects + BENCH_SIDES; object++) {
			const struct bpf_program *program;

			if (!object->runnable || object->runnable->input == INPUT_CONTEXT)
				continue;
			program = bpf_object__find_program_by_name(object->file->bpf,
								   object->target->name);
			if (strcmp(bpf_program__section_name(program), "xdp.frags") != 0)
				return LINEAR_PACKET_BYTES;
			longest = PACKET_MAX_BYTES;
		}
	}
	return longest;
}

static int read_inputs(struct suite *suite, const struct args *args)
{
	struct bench_config *config = &suite->config;
	int err = args->ctx_in ? input_read(args->ctx_in, CONTEXT_MAX_BYTES, &config->context.file)
			       : 0;

	if (err)
		return err;
	config->packets.max_size = max_packet(suite);
	if (!config->packets.max_size) {
		if (!args->data_in)
			return 0;
		return log_err(-EUSAGE, "a %s program takes no packet; give its input with ctx_in",
			       any_side(suite->entries.items)->target->type);
	}
	err = packets_read(args->data_in, &config->packets) ?: address_host(suite);
	if (err || !config->packets.ends_early)
		return err;
	return step_down(&config->probe,
			 "%s ends inside a packet, so only the %zu before it count; copy it again",
			 input_name(args->data_in), config->packets.list.count);
}

/* Runs and calls are counted. Counts do not see the work in a map, so that gets its time too. */
static int settle_metrics(struct metric_set *metrics, const struct view *view, bool wants_stacks)
{
	if (!wants_stacks || metric_set_has(metrics, metric_is_counted))
		return 0;
	if (metrics->count == METRIC_MAX)
		return log_err(
			-EUSAGE,
			"the breakdowns need bpf_instructions; name it in place of another metric");
	if (metrics->defaulted) {
		*metrics = (struct metric_set){};
		if (view->by[BY_CALLEE] || view->by[BY_MAP])
			metric_set_ensure(metrics, "time");
	}
	metric_set_ensure(metrics, "bpf_instructions");
	return 0;
}

/* A `with` between two files is only for the first, and those that follow are then the second's. */
static bool is_for_side(const struct args *args, const struct with_file *with, size_t side)
{
	bool has_own = false;

	vec_for(other, &args->with)
		has_own |= other->after == 1;
	return !has_own || !with->after || with->after == side + 1;
}

static int open_side(struct suite *suite, const struct args *args, size_t side, bool wants_stacks)
{
	struct object_file *file = &suite->files[side];
	int err = args->prog_type ? prog_type_parse(args->prog_type, &file->type) : 0;

	err = err ?: object_file_open(args->words.items[side], file);
	vec_for(with, &args->with) {
		if (!err && is_for_side(args, with, side))
			err = object_file_add(file, with->path);
	}
	if (err)
		return err;
	suite->config.is_one_of_many |= file->name && text_is_glob(file->name);
	for_each_part(part, wants_stacks ? file : NULL)
		object_source_read(&part->image, &suite->names, vec_push(&suite->sources[side]));
	return 0;
}

static int read_live(struct suite *suite, const struct args *args)
{
	int err = live_open(&suite->live, args, any_side(suite->entries.items)->target->name);

	for (size_t i = 0; !err && i < suite->file_count; i++)
		err = like_plan(&suite->plans[i], &suite->live, &suite->files[i]);
	live_close(&suite->live);
	return err;
}

int suite_open(struct suite *suite, const struct args *args, bool draws)
{
	bool wants_stacks = draws || args->view.places[PLACE_FUNC] ||
			    args->view.places[PLACE_LINE] || args->view.by[BY_CALLEE] ||
			    args->view.by[BY_MAP];
	struct bench_config *config = &suite->config;
	int err;

	suite->file_count = args->words.count;
	*config = (struct bench_config){
		.setup = args->setup,
		.warm = args->warm,
		.view = args->view,
		.draws = draws,
		.names = &suite->names,
		.limit_ns = args->duration_ns ?: DEFAULT_LIMIT_NS,
		.threshold = args->has_threshold ? args->threshold : INFINITY,
		.compares = suite->file_count > 1,
		.needs_verdicts = args->same_verdicts,
	};
	method_config_init(&config->probe, args, NULL);
	err = settle_metrics(&config->probe.metrics, &args->view, wants_stacks);
	for (size_t i = 0; !err && i < suite->file_count; i++)
		err = open_side(suite, args, i, wants_stacks);
	err = err ?: config->is_one_of_many ? select_matching(suite) : select_one(suite);
	vec_for(assignment, &args->map_sizes)
		err = err ?: apply_map_size(suite, *assignment);
	if (!err && args->progs.count)
		err = read_live(suite, args);
	/* After `like`, since the later setting holds. */
	vec_for(assignment, &args->settings)
		err = err ?: apply_setting(suite, *assignment);
	return err ?: check_types(suite) ?: complete_objects(suite, args) ?: read_inputs(suite, args);
}

static int measure_entry(struct suite *suite, struct suite_entry *entry)
{
	struct bench_config *config = &suite->config;
	/* A benchmark drops the packets that its type of program refuses. */
	struct packets all = config->packets;
	/* And it may add `time`, which the next one need not want. */
	size_t metric_count = config->probe.metrics.count;
	int err;

	config->count = 0;
	config->is_callee = true;
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		if (!entry->objects[i].file)
			continue;
		config->sources[config->count] = suite->sources[i].items;
		config->is_callee &= entry->is_callee[i];
		config->verified[config->count] = &suite->verified[i];
		config->objects[config->count++] = object_like(&entry->objects[i]);
	}
	if (all.list.count)
		config->packets.list.items =
			xmemdup(all.list.items, all.list.count * sizeof(*all.list.items));
	entry->bench = xcalloc(1, sizeof(*entry->bench));
	entry->bench->is_removed = config->compares && !entry->objects[1].file;
	err = bench_measure(config, entry->bench);
	suite->elapsed_ns += entry->bench->elapsed_ns;
	if (all.list.count)
		vec_free(&config->packets.list);
	config->packets = all;
	config->probe.metrics.count = metric_count;
	for (size_t i = 0; i < BENCH_SIDES; i++)
		object_clear(&config->objects[i]);
	return err;
}

static bool is_not_counted(const struct metric *metric)
{
	return !metric_is_counted(metric);
}

static bool has_a_figure(const struct bench *bench)
{
	if (bench->is_callee && !metric_set_has(&bench->metrics, metric_is_from_load))
		return false;
	return !bench->refused && (!bench->sides[bench->side_count - 1].count_error ||
				   metric_set_has(&bench->metrics, is_not_counted));
}

int suite_measure(struct suite *suite)
{
	const struct bench_config *config = &suite->config;
	bool runs =
		config->needs_verdicts || metric_set_has(&config->probe.metrics, metric_needs_runs);
	int err = runs && suite->entries.count > 1 ? suite_find_callees(suite) : 0;
	bool any = false;

	if (err)
		return err;
	vec_for(entry, &suite->entries) {
		size_t done = entry - suite->entries.items;

		/* A gate must not pass on a part of the programs. */
		if (done && signals_stop_pending())
			return log_err(-EINTR, "a signal came after %zu of %zu programs", done,
				       suite->entries.count);
		err = measure_entry(suite, entry);
		if (err)
			return err;
		any |= has_a_figure(entry->bench);
	}
	return any ? 0
		   : log_err(-ENODATA, "no program could be measured; name one alone to see why");
}

void suite_clear(struct suite *suite)
{
	vec_for(entry, &suite->entries) {
		if (entry->bench)
			bench_clear(entry->bench);
		free(entry->bench);
	}
	vec_free(&suite->entries);
	bench_config_clear(&suite->config);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		verified_clear(&suite->verified[i]);
		vec_for(source, &suite->sources[i])
			object_source_clear(source);
		vec_free(&suite->sources[i]);
		like_plan_clear(&suite->plans[i]);
		object_file_clear(&suite->files[i]);
	}
	live_clear(&suite->live);
	names_clear(&suite->names);
	targets_clear(&suite->targets);
}
