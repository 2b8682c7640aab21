// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The kernel side of the uprobe method: its settings, the sizes of its maps, and attaching it. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "method/call_settings.h"
#include "method/uprobe/state.h"
#include "perf/liveness.h"
#include "uprobe.skel.h"

char *uprobes_explain(const struct uprobes *uprobes, int err)
{
	size_t points = uprobes->layout.points.count;

	if (err == -EMFILE && uprobes->kind == UPROBE_CLASSIC && points)
		return xasprintf(
			"too many open files, since before " UPROBE_MULTI_SINCE
			" each of the %zu probes takes one in each process; raise the limit (ulimit -Hn), or name fewer functions",
			points);
	switch (-err) {
	case EMFILE:
	case ENFILE:
		return xstrdup("too many open files; raise the limit (ulimit -Hn)");
	case ENOMEM:
		return xstrdup("the kernel is short of memory; name fewer functions or metrics");
	case EPERM:
		return xstrdup("a security policy refuses it; check seccomp, the LSM and lockdown");
	case EIO:
		return xstrdup("its file system does not support probes; copy it to another");
	case ESRCH:
		return xstrdup("it has ended, or is a thread; give the id of a running process");
	default:
		return xasprintf("%s; --debug may show more", strerror(-err));
	}
}

int uprobes_refuse(const struct uprobes *uprobes, int err, const char *what)
{
	AUTO_FREE char *why = uprobes_explain(uprobes, err);

	return log_err(err, "%s: %s", what, why);
}

bool uprobes_reads(const struct uprobes *uprobes, size_t metric)
{
	return metric < uprobes->skel->rodata->levels.count &&
	       uprobes->skel->rodata->levels.setups[metric].source != SOURCE_NONE;
}

bool uprobes_any_point_has(const struct uprobes *uprobes, enum point_flag flag)
{
	vec_for(point, &uprobes->layout.points) {
		if (point->flags & flag)
			return true;
	}
	return false;
}

static void set_settings(const struct uprobes *uprobes, struct uprobe_bpf__rodata *settings)
{
	const struct method_config *config = uprobes->config;

	settings->levels = level_settings_of(config, uprobes->plan.counters, uprobes->measuring);
	settings->arg_settings = arg_settings_of(&config->args);
	settings->has_spans = uprobes_any_point_has(uprobes, POINT_SPAN);
	settings->corrects = !config->raw;
	settings->has_chains = uprobes_any_point_has(uprobes, POINT_SHARED);
	settings->has_go = uprobes_any_point_has(uprobes, POINT_GO | POINT_GO_ASSEMBLY);
	settings->has_conditions = uprobes_any_point_has(uprobes, POINT_CONDITIONAL);
	settings->has_family = config->child || config->pid;
	settings->target_count = uprobes->target_count;
	settings->store_settings = uprobes->store.settings;
	settings->tracing = config->trace_fd >= 0;
	settings->above = method_config_above(config);
	settings->above_value = config->above_value;
	settings->within = config->within_fd >= 0;
	settings->has_budget = config->budget != NULL;
	settings->emulates_returns = uprobes->may_emulate_ret;
	settings->thread_features_offset = uprobes->thread_features_offset;
	settings->own_pid = getpid();
}

static bool needs_places(const struct uprobes *uprobes)
{
	return uprobes->config->args.count || uprobes->config->by[BY_CALLER] ||
	       uprobes->skel->rodata->has_spans;
}

static void set_sizes(const struct uprobes *uprobes, struct uprobe_bpf *skel)
{
	const struct uprobe_bpf__rodata *settings = skel->rodata;
	size_t metrics = settings->levels.count;
	size_t cpus = uprobes->plan.counters->cpu_limit;
	struct bpf_map *map;
	size_t slots = uprobes_any_point_has(uprobes, POINT_OPENS) ? CALL_SLOTS : SLOT_WAYS;

	bpf_map__set_max_entries(skel->maps.points, MAX(uprobes->layout.points.count, 1));
	bpf_map__set_max_entries(skel->maps.func_counts, uprobes->store.targets);
	bpf_map__set_max_entries(skel->maps.tag_sets, slots / SLOT_WAYS);
	bpf_map__set_max_entries(skel->maps.calls, slots);
	bpf_map__set_value_size(skel->maps.calls,
				offsetof(struct call, marks) + metrics * sizeof(struct mark));
	bpf_map__set_max_entries(skel->maps.events, MAX(uprobes->plan.counters->count * cpus, 1));
	if (needs_places(uprobes))
		bpf_map__set_max_entries(skel->maps.places, MAX(uprobes->layout.points.count, 1));
	if (settings->tracing && settings->arg_settings.count) {
		bpf_map__set_max_entries(skel->maps.open_args, slots);
		bpf_map__set_value_size(skel->maps.open_args, settings->arg_settings.size);
	}
	bpf_map__set_max_entries(skel->maps.wake_ups, getpagesize());
	bpf_map__set_max_entries(skel->maps.alarms, getpagesize());
	bpf_object__for_each_map(map, skel->obj)
	{
		if (!uprobes->store.may_grow)
			bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
	}
	if (!settings->has_family)
		bpf_map__set_max_entries(skel->maps.offspring, 1);
	if (!settings->has_spans) {
		bpf_map__set_max_entries(skel->maps.span_histories, 1);
		bpf_map__set_max_entries(skel->maps.open_ids, 1);
	}
	if (!settings->has_go) {
		bpf_map__set_max_entries(skel->maps.goroutines, 1);
		bpf_map__set_max_entries(skel->maps.assembly_calls, 1);
	}
}

static int load_skeleton(struct uprobes *uprobes)
{
	const struct method_config *config = uprobes->config;
	unsigned int attach_type = uprobe_attach_type(uprobes->kind);
	struct uprobe_bpf *skel = uprobe_bpf__open();
	int err = 0;

	if (!skel)
		return -errno;
	uprobes->skel = skel;
	set_settings(uprobes, skel->rodata);
	set_sizes(uprobes, skel);
	skel->rodata->sends_stack_rest = stack_buffers_prepare(config, skel->maps.stack_buffers);
	bpf_program__set_expected_attach_type(skel->progs.bpfprof__point, attach_type);
	bpf_program__set_expected_attach_type(skel->progs.bpfprof__return, attach_type);
	bpf_program__set_autoload(skel->progs.bpfprof__return,
				  uprobes_any_point_has(uprobes, POINT_FAST));
	bpf_program__set_autoload(skel->progs.bpfprof__switch,
				  skel->rodata->levels.follows_switches);
	bpf_program__set_autoload(skel->progs.bpfprof__wakeup, skel->rodata->has_family);
	for (enum store_map map = 0; !err && map < STORE_MAPS; map++)
		err = bpf_map__reuse_fd(store_placeholder(skel->obj, map), uprobes->store.fds[map]);
	if (!err && config->trace_fd >= 0)
		err = bpf_map__reuse_fd(skel->maps.records, config->trace_fd);
	if (!err && config->within_fd >= 0)
		err = bpf_map__reuse_fd(skel->maps.inside, config->within_fd);
	if (!err && config->details_fd >= 0)
		err = bpf_map__reuse_fd(skel->maps.key_details, config->details_fd);
	return err ?: uprobe_bpf__load(skel);
}

static size_t points_bytes(const struct uprobes *uprobes)
{
	return MAX(uprobes->layout.points.count, 1) * sizeof(struct point);
}

static size_t counts_bytes(const struct uprobes *uprobes)
{
	return uprobes->store.targets * sizeof(struct func_counts);
}

static void *share(const struct bpf_map *map, size_t bytes)
{
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return base == MAP_FAILED ? NULL : base;
}

static int install_points(struct uprobes *uprobes)
{
	uprobes->points = share(uprobes->skel->maps.points, points_bytes(uprobes));
	uprobes->counts = share(uprobes->skel->maps.func_counts, counts_bytes(uprobes));
	if (!uprobes->points || !uprobes->counts)
		return -ENOMEM;
	for (size_t i = 0; i < uprobes->layout.points.count; i++)
		uprobes->points[i] = uprobes->layout.points.items[i];
	for (__u32 i = 0; needs_places(uprobes) && i < uprobes->layout.points.count; i++) {
		const struct arg_places *places = uprobes->layout.extras.items[i].places;

		if (places && bpf_map_update_elem(bpf_map__fd(uprobes->skel->maps.places), &i,
						  places, BPF_ANY))
			return -errno;
	}
	return 0;
}

void uprobes_unload(struct uprobes *uprobes)
{
	if (uprobes->points)
		munmap(take_ptr(uprobes->points), points_bytes(uprobes));
	if (uprobes->counts)
		munmap(take_ptr(uprobes->counts), counts_bytes(uprobes));
	uprobe_bpf__destroy(take_ptr(uprobes->skel));
	if (uprobes->plan.counters)
		counters_free(take_ptr(uprobes->plan.counters));
}

static int open_store(struct uprobes *uprobes)
{
	struct store *store = &uprobes->store;

	memcpy(store->by, uprobes->config->by, sizeof(store->by));
	store->whole = true;
	store->targets = uprobes->target_count + CALIBRATION_FUNCS;
	store->metrics = uprobes->measuring ? uprobes->config->metrics.count : 0;
	store->cpus = uprobes->plan.counters->cpu_limit;
	store_plan(store);
	return store_create(store);
}

int uprobes_load(struct uprobes *uprobes)
{
	int err;

	metrics_put_to_test(&uprobes->config->metrics, MODE_USER);
	err = counters_open(&uprobes->config->metrics, MODE_USER, false, &uprobes->plan.counters);
	err = err ?: metric_plan_settle_counters(&uprobes->plan, uprobes->config);
	if (err)
		return err;
	err = open_store(uprobes) ?: load_skeleton(uprobes);
	/* Some kernels say that they have bpf_perf_event_read_value(), and then refuse it. */
	if (err == -EINVAL && uprobes->plan.counters->count) {
		log_debug("trying again with pinned counters");
		uprobes_unload(uprobes);
		err = counters_open(&uprobes->config->metrics, MODE_USER, true,
				    &uprobes->plan.counters);
		if (err)
			return err;
		err = load_skeleton(uprobes);
	}
	err = err ?: install_points(uprobes) ?: uprobe_bpf__attach(uprobes->skel);
	if (err)
		return uprobes_refuse(uprobes, err, "cannot load the probes for user functions");
	return counters_install(uprobes->plan.counters, bpf_map__fd(uprobes->skel->maps.events));
}

void uprobes_take_turns(const struct uprobes *uprobes)
{
	if (!uprobes->plan.counters->pinned || counters_hardware_groups(uprobes->plan.counters) < 2)
		return;
	/* A call that is open at any moment of the change is lost. */
	uprobes->skel->bss->turns++;
	counters_take_turns(uprobes->plan.counters);
	uprobes->skel->bss->turns++;
}

static int attach_ends(const struct uprobes *uprobes, const struct point_range *range, __u32 whose,
		       bool on_return, struct fds *links)
{
	struct uprobe_request request = { .kind = uprobes->kind,
					  .pid = whose == COOKIE_FAMILY ? 0 : (pid_t)whose,
					  .on_return = on_return };
	AUTO_FREE __u64 *offsets = xcalloc(range->count, sizeof(*offsets));
	AUTO_FREE __u64 *semaphores = xcalloc(range->count, sizeof(*semaphores));
	AUTO_FREE __u64 *cookies = xcalloc(range->count, sizeof(*cookies));
	struct binary *const *layers = range->binary->layers;
	int err;

	for (size_t n = 0; n < range->count; n++) {
		size_t i = point_range_at(range, n);

		if (on_return && (range->without_returns ||
				  !(uprobes->layout.points.items[i].flags & POINT_FAST)))
			continue;
		offsets[request.count] = uprobes->layout.offsets.items[i];
		semaphores[request.count] = uprobes->layout.extras.items[i].semaphore;
		cookies[request.count++] = i |
					   (uprobes->is_first_attach ? COOKIE_EMULATES_RET : 0) |
					   (__u64)range->generation << COOKIE_GENERATION_SHIFT |
					   (__u64)whose << COOKIE_PID_SHIFT;
	}
	request.prog_fd = bpf_program__fd(request.on_return ? uprobes->skel->progs.bpfprof__return
							    : uprobes->skel->progs.bpfprof__point);
	request.offsets = offsets;
	request.semaphores = semaphores;
	request.cookies = cookies;
	request.path = (layers[0] ?: range->binary)->attach_path;
	err = uprobe_attach(&request, links);
	if (err || !layers[1])
		return err;
	request.path = layers[1]->attach_path;
	return uprobe_attach(&request, links);
}

int uprobes_attach(const struct uprobes *uprobes, const struct point_range *range, __u32 whose,
		   struct fds *links)
{
	return attach_ends(uprobes, range, whose, true, links)
		       ?: attach_ends(uprobes, range, whose, false, links);
}
