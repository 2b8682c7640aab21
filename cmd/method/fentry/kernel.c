// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "fentry.skel.h"
#include "host/caps.h"
#include "method/empty.h"
#include "method/fentry/try.h"
#include "target/prog/select.h"

#define CACHE_LINE 64
/* Above this, CPUs share their histograms, which takes atomic additions. */
#define CELL_BUDGET_BYTES (64UL << 20)

static void plan_values(struct fentry_settings *settings, const struct probe_config *config,
			const struct counters *counters)
{
	const struct metric_set *metrics = &config->metrics;

	settings->elapsed = settings->above = METRIC_SLOTS;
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

static __u32 spare_cells(const struct fentry_kernel *kernel)
{
	return kernel->settings.nested && kernel->settings.sampled ? kernel->shards : 0;
}

static void plan(struct fentry_kernel *kernel, const struct probe_config *config, size_t targets)
{
	struct fentry_settings *settings = &kernel->settings;
	size_t affordable;

	plan_values(settings, config, kernel->counters->metrics);
	settings->cpu_limit = kernel->counters->metrics->cpu_limit;
	settings->frame_size = FENTRY_FRAME_SIZE(settings->value_count);
	settings->above_value = config->above_value;
	settings->sampled = config->every > 1;
	settings->by_ret = config->by[BY_RET];
	settings->trace = config->trace_fd >= 0;
	settings->within = config->within_fd >= 0;
	settings->nested = targets > 1 && settings->value_count;
	settings->self_timed =
		settings->nested && !config->raw && (settings->trace || settings->by_ret);

	kernel->lanes = config->by[BY_RET] ? FENTRY_RET_LANES + 1 : 1;
	kernel->cells.stride = roundup(offsetof(struct fentry_cell, tallies) +
					       settings->value_count * sizeof(struct fentry_tally),
				       CACHE_LINE);
	affordable = CELL_BUDGET_BYTES / kernel->cells.stride / kernel->lanes / targets;
	kernel->shards = config->by[BY_CPU] ? settings->cpu_limit
					    : MIN(MAX(affordable, 1), settings->cpu_limit);
	settings->shared = kernel->shards < settings->cpu_limit;
	kernel->cells.count = (SITE_FIRST_TARGET + targets * kernel->shards) * kernel->lanes +
			      spare_cells(kernel);
	kernel->sites.stride = sizeof(struct fentry_site);
	kernel->sites.count = SITE_FIRST_TARGET + targets;
	kernel->states.stride =
		roundup(sizeof(struct fentry_state) + (size_t)FENTRY_FRAMES * settings->frame_size,
			CACHE_LINE);
	kernel->states.count = kernel->sites.count * settings->cpu_limit;
}

static int size_array(struct bpf_map *map, const struct fentry_mapping *mapping)
{
	return bpf_map__set_value_size(map, mapping->stride)
		       ?: bpf_map__set_max_entries(map, mapping->count);
}

static int size_maps(struct fentry_kernel *kernel, const struct probe_config *config)
{
	const struct fentry_settings *settings = &kernel->settings;
	struct fentry_bpf *skeleton = kernel->skeleton;
	int err = size_array(skeleton->maps.states, &kernel->states)
			  ?: size_array(skeleton->maps.cells, &kernel->cells)
			  ?: size_array(skeleton->maps.sites, &kernel->sites);

	memcpy((void *)&skeleton->rodata->settings, settings, sizeof(*settings));
	bpf_map__set_max_entries(skeleton->maps.nests, settings->cpu_limit);
	bpf_map__set_max_entries(skeleton->maps.switches, settings->cpu_limit);
	bpf_map__set_max_entries(skeleton->maps.events,
				 MAX(settings->counter_count, 1) * settings->cpu_limit);
	if (!err && settings->trace)
		err = bpf_map__reuse_fd(skeleton->maps.records, config->trace_fd);
	if (!err && settings->within)
		err = bpf_map__reuse_fd(skeleton->maps.open_calls, config->within_fd);
	return err;
}

static int aim_at_empty(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long cookie)
{
	(void)program;
	(void)cookie;
	options->attach_btf_id = EMPTY_ENTRY_BTF_ID;
	return 0;
}

static bool is_plain(const struct fentry_settings *settings)
{
	__u32 clocks = settings->value_count - settings->counter_count;

	return settings->leaders <= 1 && !settings->timed &&
	       clocks == (settings->elapsed != METRIC_SLOTS) && !settings->by_ret &&
	       !settings->trace && !settings->within && !settings->shared;
}

static struct bpf_program *find_probe(const struct fentry_kernel *kernel, const char *half)
{
	const struct fentry_settings *settings = &kernel->settings;
	const struct bpf_object *object = kernel->skeleton->obj;
	AUTO_FREE char *general = xasprintf(PROG_OWN_PREFIX "%s_general", half);
	AUTO_FREE char *plain =
		xasprintf(PROG_OWN_PREFIX "%s_%u_%u_%u", half, settings->counter_count,
			  settings->value_count - settings->counter_count, settings->nested);

	return (is_plain(settings) ? bpf_object__find_program_by_name(object, plain) : NULL)
		       ?: bpf_object__find_program_by_name(object, general);
}

static void choose_pair(struct fentry_kernel *kernel, int target_fd)
{
	struct bpf_program *program;

	kernel->entry = find_probe(kernel, "enter");
	kernel->exit = find_probe(kernel, "leave");
	bpf_object__for_each_program(program, kernel->skeleton->obj)
	{
		bpf_program__set_autoload(program,
					  program == kernel->entry || program == kernel->exit);
		bpf_program__set_attach_target(program, target_fd, NULL);
	}
}

/*
 * libbpf would look the probes' target up by name, which takes CAP_SYS_ADMIN. The handlers stay for
 * good: libbpf 1.1 frees its table twice if one is registered after the last was removed.
 */
static void register_sections(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = aim_at_empty);

	libbpf_register_prog_handler("bpfprof_fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY,
				     &options);
	libbpf_register_prog_handler("bpfprof_fexit", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT,
				     &options);
}

/* The skeleton's own two programs never run: loading relocates the instructions that sites copy. */
static int load_skeleton(struct fentry_kernel *kernel, const struct probe_config *config)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO_CLOSE int empty = empty_load(&(struct empty_shape){
		.type = BPF_PROG_TYPE_SOCKET_FILTER, .btf = true, .arg_count = 1 });

	if (empty < 0)
		return empty;
	pthread_once(&once, register_sections);
	kernel->skeleton = fentry_bpf__open();
	if (!kernel->skeleton)
		return -errno ?: -ENOMEM;
	choose_pair(kernel, empty);
	return size_maps(kernel, config) ?: fentry_bpf__load(kernel->skeleton);
}

static int map_array(const struct bpf_map *map, struct fentry_mapping *mapping)
{
	void *base = mmap(NULL, mapping->stride * mapping->count, PROT_READ | PROT_WRITE,
			  MAP_SHARED, bpf_map__fd(map), 0);

	if (base == MAP_FAILED)
		return -errno;
	mapping->base = base;
	return 0;
}

static void *element(const struct fentry_mapping *mapping, size_t index)
{
	return mapping->base + index * mapping->stride;
}

/* One thread drives calibration, so its sites need one set of cells each. */
static __u32 first_cell(const struct fentry_kernel *kernel, __u32 site, __u32 shard)
{
	if (site < SITE_FIRST_TARGET)
		return site * kernel->lanes;
	return (SITE_FIRST_TARGET + (site - SITE_FIRST_TARGET) * kernel->shards + shard) *
	       kernel->lanes;
}

static void prepare_memory(const struct fentry_kernel *kernel, __u32 every)
{
	for (size_t i = 0; i < kernel->cells.count; i++) {
		struct fentry_cell *cell = element(&kernel->cells, i);

		for (__u32 value = 0; value < kernel->settings.value_count; value++)
			cell->tallies[value].min = ~0ULL;
	}
	for (__u32 site = 0; site < kernel->sites.count; site++) {
		for (__u32 cpu = 0; cpu < kernel->settings.cpu_limit; cpu++) {
			struct fentry_state *state = fentry_state_at(kernel, site, cpu);

			state->calibrating = state->active = site < SITE_FIRST_TARGET;
			state->threshold = FENTRY_ALWAYS / (state->calibrating ? 1 : every);
			state->first_cell = first_cell(kernel, site, cpu % kernel->shards);
			state->spare_cell = kernel->cells.count - 1 - cpu % kernel->shards;
		}
	}
}

/* Returns 0 on a kernel without BTF of its own, or without that field. */
static __u32 find_migration_offset(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	int id = btf ? btf__find_by_name_kind(btf, "task_struct", BTF_KIND_STRUCT) : -1;
	const struct btf_type *task = id > 0 ? btf__type_by_id(btf, id) : NULL;
	__u32 offset = 0;

	for (__u32 i = 0; task && i < btf_vlen(task); i++) {
		const struct btf_member *member = btf_members(task) + i;

		if (!strcmp(btf__name_by_offset(btf, member->name_off), "migration_disabled") &&
		    btf__resolve_size(btf, member->type) == sizeof(__u16) &&
		    !btf_member_bitfield_size(task, i))
			offset = btf_member_bit_offset(task, i) / CHAR_BIT;
	}
	btf__free(btf);
	return offset;
}

int fentry_kernel_open(struct fentry_kernel *kernel, const struct probe_config *config,
		       struct fentry_counters *counters, size_t targets, bool guard)
{
	struct fentry_bpf *skeleton;
	int err;

	kernel->counters = fentry_counters_share(counters);
	plan(kernel, config, targets);
	if (config->above_metric >= 0 && kernel->settings.above == METRIC_SLOTS)
		return log_err(-ENODATA,
			       "'above' needs %s, which cannot be measured; use 'above time'",
			       config->metrics.items[config->above_metric].name);
	err = load_skeleton(kernel, config);
	skeleton = kernel->skeleton;
	err = err ?: map_array(skeleton->maps.states, &kernel->states)
		  ?: map_array(skeleton->maps.cells, &kernel->cells)
		  ?: map_array(skeleton->maps.sites, &kernel->sites);
	if (err == -ENOMEM || err == -E2BIG)
		return log_err(
			err,
			"cannot load the probes, whose results take %zu MiB: %s; select fewer programs, or leave out per_cpu and by_ret",
			kernel->cells.count * kernel->cells.stride >> 20, strerror(-err));
	if (err)
		return log_err(err, "cannot load the probes: %s; --debug shows the kernel's reason",
			       strerror(-err));
	prepare_memory(kernel, config->every);
	if (!config->raw && kernel->settings.value_count)
		kernel->migration_offset = find_migration_offset();
	err = counters_install(counters->metrics, bpf_map__fd(skeleton->maps.events));
	if (err || !guard)
		return err;
	return fentry_counters_add_switches(counters)
		       ?: counters_install(counters->switches,
					   bpf_map__fd(skeleton->maps.switches));
}

static void unmap_array(const struct fentry_mapping *mapping)
{
	if (mapping->base)
		munmap(mapping->base, mapping->stride * mapping->count);
}

void fentry_kernel_clear(struct fentry_kernel *kernel)
{
	unmap_array(&kernel->states);
	unmap_array(&kernel->cells);
	unmap_array(&kernel->sites);
	fentry_bpf__destroy(kernel->skeleton);
	if (kernel->counters)
		fentry_counters_free(kernel->counters);
}

void fentry_kernel_tend(struct fentry_kernel *kernel)
{
	fentry_counters_tend(kernel->counters, __atomic_exchange_n(&kernel->skeleton->bss->starved,
								   0, __ATOMIC_RELAXED));
}

struct fentry_state *fentry_state_at(const struct fentry_kernel *kernel, __u32 site, __u32 cpu)
{
	return element(&kernel->states, (size_t)site * kernel->settings.cpu_limit + cpu);
}

struct fentry_site *fentry_site_at(const struct fentry_kernel *kernel, __u32 site)
{
	return element(&kernel->sites, site);
}

struct fentry_cell *fentry_cell_at(const struct fentry_kernel *kernel, __u32 site, __u32 shard,
				   __u32 lane)
{
	return element(&kernel->cells, first_cell(kernel, site, shard) + lane);
}

void fentry_set_active(const struct fentry_kernel *kernel, __u32 site, bool active)
{
	for (__u32 cpu = 0; cpu < kernel->settings.cpu_limit; cpu++)
		__atomic_store_n(&fentry_state_at(kernel, site, cpu)->active, active,
				 __ATOMIC_RELEASE);
}

void fentry_set_costs(const struct fentry_kernel *kernel, __u32 site,
		      const struct fentry_overhead in[CONTEXT_COUNT])
{
	struct fentry_site *shared = fentry_site_at(kernel, site);

	for (__u32 cpu = 0; cpu < kernel->settings.cpu_limit; cpu++) {
		struct fentry_state *state = fentry_state_at(kernel, site, cpu);

		for (__u32 i = 0; i < kernel->settings.value_count; i++) {
			state->baseline[i] = llround(in[CONTEXT_BOUND].baseline[i].per_run);
			state->whole[i] = llround(in[CONTEXT_BOUND].whole[i].per_run);
			shared->migratable_baseline[i] =
				llround(in[CONTEXT_MIGRATABLE].baseline[i].per_run);
			shared->migratable_whole[i] =
				llround(in[CONTEXT_MIGRATABLE].whole[i].per_run);
		}
	}
}

void fentry_ask_context(const struct fentry_kernel *kernel, __u32 site)
{
	for (__u32 cpu = 0; cpu < kernel->settings.cpu_limit; cpu++)
		fentry_state_at(kernel, site, cpu)->spilled = FENTRY_FIRST_RUN;
}

static int load_copy(const struct bpf_program *program, const __u64 *patches,
		     const struct fentry_place *place)
{
	size_t count = bpf_program__insn_cnt(program);
	AUTO_FREE struct bpf_insn *insns =
		xmemdup(bpf_program__insns(program), count * sizeof(*insns));

	for (struct bpf_insn *insn = insns; insn + 1 < insns + count; insn++) {
		__u64 which = ((__u64)insn[1].imm << 32 | (__u32)insn->imm) - FENTRY_PATCH_MARK;

		if (insn->code != (BPF_LD | BPF_DW) || insn->src_reg || which >= PATCH_COUNT)
			continue;
		insn[0].imm = (__s32)patches[which];
		insn[1].imm = 0;
	}
	return fentry_load(bpf_program__name(program), bpf_program__expected_attach_type(program),
			   insns, count, place->target_fd, place->btf_id);
}

static int hook_attach(const struct fentry_kernel *kernel, const struct bpf_program *program,
		       const struct fentry_place *place, struct fentry_hook *hook)
{
	const __u64 patches[PATCH_COUNT] = {
		[PATCH_SITE] = place->site,
		[PATCH_FIRST_STATE] = (__u64)place->site * kernel->settings.cpu_limit,
		[PATCH_GUARD] = place->guard,
		[PATCH_SAMPLED] = kernel->settings.sampled,
		[PATCH_CPU_LIMIT] = kernel->settings.cpu_limit,
		[PATCH_FUNCS] = place->funcs,
		[PATCH_MIGRATION_OFFSET] = kernel->migration_offset,
	};
	AUTO_CLOSE int fd = load_copy(program, patches, place);
	struct bpf_prog_info info;
	int err = fd < 0 ? fd : prog_read_info(fd, &info);

	if (err)
		return err;
	hook->link_fd = bpf_raw_tracepoint_open(NULL, fd);
	if (hook->link_fd < 0)
		return hook->link_fd;
	hook->prog_id = info.id;
	if (!caps_have(NEED_SYS_ADMIN))
		hook->prog_fd = take_fd(fd);
	return 0;
}

int fentry_attach(const struct fentry_kernel *kernel, const struct fentry_place *place,
		  struct fentry_pair *pair)
{
	const struct fentry_settings *settings = &kernel->settings;
	int err = 0;

	/* The exit comes first and goes last, so that no run is opened that cannot be closed. */
	if (settings->value_count || settings->by_ret || settings->trace)
		err = hook_attach(kernel, kernel->exit, place, &pair->exit);
	err = err ?: hook_attach(kernel, kernel->entry, place, &pair->entry);
	if (err)
		fentry_detach(pair);
	return err;
}

void fentry_detach(struct fentry_pair *pair)
{
	fd_close(&pair->entry.link_fd);
	fd_close(&pair->entry.prog_fd);
	fd_close(&pair->exit.link_fd);
	fd_close(&pair->exit.prog_fd);
	*pair = FENTRY_DETACHED;
}

struct bpf_prog_info fentry_hook_info(const struct fentry_hook *hook)
{
	AUTO_CLOSE int fd =
		hook->prog_id && hook->prog_fd < 0 ? bpf_prog_get_fd_by_id(hook->prog_id) : -1;
	struct bpf_prog_info info = {};

	if (fd >= 0 || hook->prog_fd >= 0)
		prog_read_info(fd >= 0 ? fd : hook->prog_fd, &info);
	return info;
}
