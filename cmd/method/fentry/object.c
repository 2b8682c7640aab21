// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>

#include "fentry.skel.h"
#include "method/call_settings.h"
#include "method/empty.h"
#include "method/fentry/try.h"
#include "method/kernel_fields.h"
#include "method/trials.h"
#include "target/prog/select.h"

#define CACHE_LINE 64

static void plan_values(struct fentry_settings *settings, const struct method_config *config,
			const struct counters *counters)
{
	const struct metric_set *metrics = &config->metrics;

	settings->elapsed = METRIC_SLOTS;
	settings->above = config->above_gap ? ABOVE_GAP : ABOVE_NOTHING;
	for (size_t i = 0; i < counters->count; i++) {
		const struct counter *counter = &counters->items[i];

		settings->metrics[settings->counter_count++] = counter->metric;
		settings->leaders |= (counter->leader == i) << i;
		settings->timed |=
			(counter->leader == i && counter->may_multiplex && !counters->pinned) << i;
	}
	settings->value_count = settings->counter_count;
	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source == METRIC_TIME)
			settings->elapsed = settings->value_count;
		if (metrics->items[i].source == METRIC_TIME ||
		    metrics->items[i].source == METRIC_CPU_TIME)
			settings->metrics[settings->value_count++] = i;
	}
	for (__u32 i = 0; i < settings->value_count; i++) {
		if (settings->metrics[i] == config->above_metric)
			settings->above = i;
	}
}

struct fentry_settings fentry_settings_of(const struct method_config *config,
					  const struct fentry_object *object, bool nested)
{
	const struct counters *counters = object->plan->counters;
	struct fentry_settings settings = {
		.cpu_limit = counters->cpu_limit,
		.above_value = config->above_value,
		.sampled = config->every > 1 || config->budget || config->adapts_every,
		.by_ret = config->by[BY_RET] && !object->store->by[BY_RET],
		.kinds = counters->kinds,
		.trace = config->trace_fd >= 0,
		.within = config->within_fd >= 0,
	};

	plan_values(&settings, config, counters);
	settings.frame_size = FENTRY_FRAME_SIZE(settings.value_count) +
			      (object->store->settings.dimensions ? sizeof(struct run_keys) : 0);
	settings.nested = nested && settings.value_count;
	settings.self_timed =
		settings.nested && !config->raw &&
		(settings.trace || settings.by_ret || object->store->settings.dimensions);
	return settings;
}

size_t fentry_state_size(const struct fentry_settings *settings)
{
	size_t size =
		roundup(sizeof(struct fentry_state) + (size_t)FENTRY_FRAMES * settings->frame_size,
			CACHE_LINE);
	size_t power = 1UL << (64 - __builtin_clzll(size - 1));

	/* The kernel finds an element of such a size by a shift, which is worth a little room. */
	return power - size <= size / 4 ? power : size;
}

size_t fentry_cell_size(const struct fentry_settings *settings)
{
	return roundup(offsetof(struct fentry_cell, tallies) +
			       settings->value_count * sizeof(struct fentry_tally),
		       CACHE_LINE);
}

static int size_maps(struct fentry_object *object, const struct method_config *config,
		     const struct fentry_object *sibling)
{
	const struct fentry_settings *settings = &object->settings;
	struct fentry_bpf *skeleton = object->skeleton;
	int err = bpf_map__set_value_size(skeleton->maps.states, fentry_state_size(settings))
			  ?: bpf_map__set_value_size(skeleton->maps.cells,
						     fentry_cell_size(settings));

	err = err ?: bpf_map__set_value_size(skeleton->maps.templates, fentry_state_size(settings));
	memcpy(skeleton->rodata->kind_of_cpu, object->plan->counters->kind_of, HYBRID_CPUS);
	memcpy((void *)&skeleton->rodata->settings, settings, sizeof(*settings));
	skeleton->rodata->store_settings = object->store->settings;
	skeleton->rodata->arg_settings = arg_settings_of(&config->args);
	bpf_map__set_max_entries(skeleton->maps.nests, settings->cpu_limit);
	bpf_map__set_max_entries(skeleton->maps.switches, settings->cpu_limit);
	bpf_map__set_max_entries(skeleton->maps.events,
				 MAX(settings->counter_count, 1) * settings->cpu_limit);
	if (!err && settings->trace)
		err = bpf_map__reuse_fd(skeleton->maps.records, config->trace_fd);
	if (!err && config->details_fd >= 0)
		err = bpf_map__reuse_fd(skeleton->maps.key_details, config->details_fd);
	if (!err && settings->within)
		err = bpf_map__reuse_fd(skeleton->maps.open_calls, config->within_fd);
	if (!err && sibling)
		err = bpf_map__reuse_fd(skeleton->maps.nests,
					bpf_map__fd(sibling->skeleton->maps.nests));
	return err;
}

static int prepare_load(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long cookie)
{
	struct bpf_insn *insns = (struct bpf_insn *)bpf_program__insns(program);
	size_t count = kernel_has_exchange() ? 0 : bpf_program__insn_cnt(program);

	(void)cookie;
	options->attach_btf_id = EMPTY_ENTRY_BTF_ID;
	/* A kernel that lacks the instruction refuses it even where the settings skip it. */
	for (size_t i = 0; i < count; i++) {
		if (insns[i].code == (BPF_STX | BPF_ATOMIC | BPF_DW) && insns[i].imm == BPF_CMPXCHG)
			insns[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	}
	return 0;
}

static bool is_plain(const struct fentry_object *object)
{
	const struct fentry_settings *settings = &object->settings;
	__u32 clocks = settings->value_count - settings->counter_count;

	return settings->leaders <= 1 && !settings->timed &&
	       clocks == (settings->elapsed != METRIC_SLOTS) && !settings->by_ret &&
	       !settings->trace && !settings->within && !settings->shared && !settings->sparse &&
	       !object->store->settings.dimensions;
}

static struct bpf_program *find_probe(const struct fentry_object *object, const char *half)
{
	const struct fentry_settings *settings = &object->settings;
	const struct bpf_object *bpf = object->skeleton->obj;
	AUTO_FREE char *general = xasprintf(PROG_OWN_PREFIX "%s_general_%d", half,
					    (object->store->settings.dimensions ? WITH_STORE : 0) |
						    (settings->sparse ? WITH_SPARSE : 0));
	AUTO_FREE char *plain =
		xasprintf(PROG_OWN_PREFIX "%s_%u_%u_%u", half, settings->counter_count,
			  settings->value_count - settings->counter_count, settings->nested);

	return (is_plain(object) ? bpf_object__find_program_by_name(bpf, plain) : NULL)
		       ?: bpf_object__find_program_by_name(bpf, general);
}

static void choose_pair(struct fentry_object *object, int target_fd)
{
	struct bpf_program *program;

	object->entry = find_probe(object, "enter");
	object->exit = find_probe(object, "leave");
	bpf_object__for_each_program(program, object->skeleton->obj)
	{
		bpf_program__set_autoload(program,
					  program == object->entry || program == object->exit);
		bpf_program__set_attach_target(program, target_fd, NULL);
	}
}

/*
 * libbpf would look the probes' target up by name, which takes CAP_SYS_ADMIN. The handlers stay for
 * good: libbpf 1.1 frees its table twice if one is registered after the last was removed.
 */
static void register_sections(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = prepare_load);

	libbpf_register_prog_handler("bpfprof_fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY,
				     &options);
	libbpf_register_prog_handler("bpfprof_fexit", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT,
				     &options);
}

/* Loading relocates the instructions that are copied later. */
static int load_skeleton(struct fentry_object *object, const struct method_config *config,
			 const struct fentry_object *sibling)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO_CLOSE int empty = empty_load(&(struct empty_shape){
		.type = BPF_PROG_TYPE_SOCKET_FILTER, .btf = true, .arg_count = 1 });

	if (empty < 0)
		return empty;
	pthread_once(&once, register_sections);
	object->skeleton = fentry_bpf__open();
	if (!object->skeleton)
		return -errno ?: -ENOMEM;
	choose_pair(object, empty);
	return size_maps(object, config, sibling) ?: fentry_bpf__load(object->skeleton);
}

int fentry_object_load(struct fentry_object *object, const struct method_config *config,
		       const struct fentry_object *sibling)
{
	int err;

	object->settings.has_ret_helper =
		(config->by[BY_RET] || object->settings.trace) && fentry_has_ret_helper();
	err = load_skeleton(object, config, sibling);
	if (err)
		return log_err(err, "cannot load the probes: %s; --debug shows the kernel's reason",
			       strerror(-err));
	if (!config->raw && object->settings.value_count)
		object->migration_offset =
			sibling ? sibling->migration_offset
				: task_field_offset("migration_disabled", sizeof(__u16));
	return counters_install(object->plan->counters, bpf_map__fd(object->skeleton->maps.events));
}

int fentry_object_install_switches(struct fentry_object *object, const struct counters *switches)
{
	int err =
		object->has_switches
			? 0
			: counters_install(switches, bpf_map__fd(object->skeleton->maps.switches));

	object->has_switches = !err;
	return err;
}

void fentry_object_tend(const struct fentry_object *object)
{
	bool starved = __atomic_exchange_n(&object->skeleton->bss->starved, 0, __ATOMIC_RELAXED);

	if (metric_plan_turn_is_due(object->plan, starved))
		metric_plan_take_turns(object->plan);
}

void fentry_object_clear(struct fentry_object *object)
{
	fentry_bpf__destroy(object->skeleton);
}
