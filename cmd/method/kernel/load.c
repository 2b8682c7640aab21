// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The kernel side: the settings, the sizes of the maps, and a copy of the probes for each function.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "host/processes.h"
#include "method/call_settings.h"
#include "method/trials.h"
#include "method/fentry/attach.h"
#include "method/fentry/try.h"
#include "method/kernel/state.h"
#include "method/kernel_fields.h"

static void set_settings(const struct kernel_probes *self, struct kernel_bpf__rodata *rodata)
{
	const struct method_config *config = self->method.config;
	bool measuring = !metric_set_counts_only(&config->metrics);

	rodata->levels = level_settings_of(config, self->plan.counters, measuring);
	rodata->arg_settings = arg_settings_of(&config->args);
	rodata->store_settings = self->store.settings;
	rodata->settings = (struct kernel_settings){
		.cpu_limit = kernel_cpu_limit(self),
		.own_pid = getpid(),
		.above = method_config_above(config),
		.above_value = config->above_value,
		.measuring = measuring,
		.tracing = config->trace_fd >= 0,
		.within = config->within_fd >= 0,
		.corrects = !config->raw,
		.has_family = config->pid && config->within_fd < 0,
	};
}

static void set_size(struct bpf_map *map, size_t entries, size_t value_size)
{
	bpf_map__set_max_entries(map, MAX(entries, 1));
	if (value_size)
		bpf_map__set_value_size(map, value_size);
}

static void set_sizes(const struct kernel_probes *self, struct kernel_bpf *skel)
{
	const struct kernel_bpf__rodata *rodata = skel->rodata;
	size_t metrics = rodata->levels.count;
	size_t counts = self->funcs.count * kernel_cpu_limit(self);
	size_t calls = rodata->settings.measuring ? KERNEL_SLOTS : 0;

	set_size(skel->maps.members, rodata->settings.has_family ? KERNEL_SLOTS : 0, 0);
	set_size(skel->maps.sites, self->funcs.count, 0);
	set_size(skel->maps.counts, counts, 0);
	set_size(skel->maps.scratch_args, self->method.config->by[BY_ARG] ? counts : 0, 0);
	set_size(skel->maps.thread_tags, KERNEL_SLOTS / SLOT_WAYS, 0);
	set_size(skel->maps.threads, KERNEL_SLOTS,
		 offsetof(struct kernel_thread, metrics) + metrics * sizeof(struct kernel_metric));
	set_size(skel->maps.call_tags, calls / SLOT_WAYS, 0);
	set_size(skel->maps.calls, calls,
		 offsetof(struct kernel_call, marks) + metrics * sizeof(struct mark));
	set_size(skel->maps.call_records, rodata->settings.tracing ? calls : 0,
		 sizeof(struct run_record) + rodata->arg_settings.size);
	set_size(skel->maps.events, self->plan.counters->count * kernel_cpu_limit(self), 0);
}

static int reuse(struct bpf_map *map, int fd)
{
	return fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);
}

static int add_members(const struct kernel_probes *self)
{
	struct pids family = {};
	int err = 0;

	if (self->skel->rodata->settings.has_family)
		processes_list_family(self->method.config->pid, &family);
	vec_for(pid, &family)
		err = err
			      ?: bpf_map_update_elem(bpf_map__fd(self->skel->maps.members), pid,
						     pid, BPF_ANY);
	vec_free(&family);
	return err;
}

static int load_skeleton(struct kernel_probes *self)
{
	const struct method_config *config = self->method.config;
	struct kernel_bpf *skel = self->skel = kernel_bpf__open();
	int err = 0;

	if (!skel)
		return -errno;
	set_settings(self, skel->rodata);
	set_sizes(self, skel);
	skel->rodata->sends_stack_rest = stack_buffers_prepare(config, skel->maps.stack_buffers) &&
					 kernel_has_helper(BPF_FUNC_task_pt_regs);
	bpf_program__set_autoload(skel->progs.bpfprof__kswitch,
				  skel->rodata->levels.follows_switches);
	bpf_program__set_autoload(skel->progs.bpfprof__kfork, skel->rodata->settings.has_family);
	/* These two are only copied, and never run themselves. */
	for (int i = 0; !err && i < ENDS; i++) {
		struct bpf_program *program =
			i ? skel->progs.bpfprof__kenter : skel->progs.bpfprof__kleave;

		bpf_program__set_autoattach(program, false);
		err = bpf_program__set_attach_target(program, 0, EMPTY_FUNCTION);
	}
	for (enum store_map map = 0; !err && map < STORE_MAPS; map++)
		err = reuse(store_placeholder(skel->obj, map), self->store.fds[map]);
	err = err ?: reuse(skel->maps.records, config->trace_fd);
	err = err ?: reuse(skel->maps.open_calls, config->within_fd);
	err = err ?: reuse(skel->maps.key_details, config->details_fd);
	/* The second list has those that were started before forks were followed. */
	return err ?: kernel_bpf__load(skel) ?: add_members(self) ?: kernel_bpf__attach(skel) ?: add_members(self);
}

static size_t bytes_of(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

static void *share(const struct bpf_map *map)
{
	void *base =
		mmap(NULL, bytes_of(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return base == MAP_FAILED ? NULL : base;
}

static int open_store(struct kernel_probes *self)
{
	const struct method_config *config = self->method.config;
	struct store *store = &self->store;

	memcpy(store->by, config->by, sizeof(store->by));
	store->whole = store->in_kernel = true;
	store->targets = self->funcs.count;
	store->metrics = metric_set_counts_only(&config->metrics) ? 0 : config->metrics.count;
	store->cpus = kernel_cpu_limit(self);
	store_plan(store);
	/* An interrupt's calls count even where it lands on a thread of bpfprof. */
	task_access_find_fields(&store->settings.task, true);
	return store_report_absent(store, config);
}

int kernel_probes_load(struct kernel_probes *self)
{
	pid_t pid = self->method.config->pid;
	AUTO_CLOSE int pidfd = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	int err =
		pid && pidfd < 0
			? log_err(-ESRCH, "no process has pid %d; give that of a running one", pid)
			: open_store(self);

	if (err)
		return err;
	err = store_create(&self->store) ?: load_skeleton(self);
	if (!err) {
		self->sites = share(self->skel->maps.sites);
		self->counts = share(self->skel->maps.counts);
		self->call_tags = share(self->skel->maps.call_tags);
		err = self->sites && self->counts && self->call_tags ? 0 : -ENOMEM;
	}
	if (err)
		return log_err(
			err,
			"cannot load the probes for kernel functions: %s; --debug shows the kernel's reason",
			strerror(-err));
	return counters_install(self->plan.counters, bpf_map__fd(self->skel->maps.events));
}

void kernel_probes_unload(struct kernel_probes *self)
{
	if (self->sites)
		munmap(self->sites, bytes_of(self->skel->maps.sites));
	if (self->counts)
		munmap(self->counts, bytes_of(self->skel->maps.counts));
	if (self->call_tags)
		munmap(self->call_tags, bytes_of(self->skel->maps.call_tags));
	kernel_bpf__destroy(self->skel);
	store_clear(&self->store);
}

bool kernel_probes_read(const struct kernel_probes *self, size_t metric)
{
	const struct level_settings *levels = &self->skel->rodata->levels;

	return metric < levels->count && levels->setups[metric].source != SOURCE_NONE;
}

void kernel_probes_take_turns(struct kernel_probes *self)
{
	if (!metric_plan_turn_is_due(&self->plan, false))
		return;
	/* A call that is open at any moment of the change is lost. */
	self->skel->bss->turns++;
	metric_plan_take_turns(&self->plan);
	self->skel->bss->turns++;
}

static int load_copy(const struct probed_kfunc *func, const struct bpf_program *program,
		     const struct kernel_func *code)
{
	const __u64 patches[PATCH_COUNT] = {
		[PATCH_SITE] = func->index,
		[PATCH_PREEMPT_COUNT] = func->probes->store.settings.task.preempt_btf_id,
		[PATCH_IS_CALIBRATION] = !func->target,
	};
	size_t count = bpf_program__insn_cnt(program);
	AUTO_FREE struct bpf_insn *insns =
		xmemdup(bpf_program__insns(program), count * sizeof(*insns));
	AUTO_CLOSE int btf_fd = code->in_module ? bpf_btf_get_fd_by_id(code->btf_object) : -1;

	if (code->in_module && btf_fd < 0)
		return btf_fd;
	fentry_patch(insns, count, patches);
	return fentry_load(bpf_program__name(program), bpf_program__expected_attach_type(program),
			   insns, count, MAX(btf_fd, 0), code->btf_id);
}

int kfunc_load(struct probed_kfunc *func, const struct kernel_func *code)
{
	const struct kernel_probes *self = func->probes;
	bool needs_exit = self->skel->rodata->settings.measuring || self->store.by[BY_RET];

	kfunc_site(func)->ret = code->ret;
	kfunc_site(func)->places = code->places;
	kfunc_site(func)->threshold = FENTRY_ALWAYS / func->throttle.level.every;
	func->prog_fds[END_ENTRY] = load_copy(func, self->skel->progs.bpfprof__kenter, code);
	if (func->prog_fds[END_ENTRY] < 0 || !needs_exit)
		return MIN(func->prog_fds[END_ENTRY], 0);
	func->prog_fds[END_EXIT] = load_copy(func, self->skel->progs.bpfprof__kleave, code);
	return MIN(func->prog_fds[END_EXIT], 0);
}

int kfunc_attach(struct probed_kfunc *func)
{
	for (enum end end = 0; end < ENDS; end++) {
		int fd = func->prog_fds[end] < 0
				 ? -1
				 : bpf_raw_tracepoint_open(NULL, func->prog_fds[end]);

		if (fd < 0 && func->prog_fds[end] >= 0) {
			kfunc_detach(func);
			return fd;
		}
		func->link_fds[end] = fd;
	}
	return 0;
}

void kfunc_detach(struct probed_kfunc *func)
{
	fd_close(&func->link_fds[END_ENTRY]);
	fd_close(&func->link_fds[END_EXIT]);
}

void kfunc_unload(struct probed_kfunc *func)
{
	kfunc_detach(func);
	fd_close(&func->prog_fds[END_ENTRY]);
	fd_close(&func->prog_fds[END_EXIT]);
}

void kfunc_free_slots(const struct probed_kfunc *func)
{
	const struct bpf_map *calls = func->probes->skel->maps.calls;
	AUTO_FREE struct kernel_call *call = xcalloc(1, bpf_map__value_size(calls));

	for (__u32 slot = 0; slot < bpf_map__max_entries(calls); slot++) {
		__u64 *tag = &func->probes->call_tags[slot];
		__u64 held = __atomic_load_n(tag, __ATOMIC_ACQUIRE);

		if (held && !bpf_map_lookup_elem(bpf_map__fd(calls), &slot, call) &&
		    call->site == func->index)
			__sync_bool_compare_and_swap(tag, held, 0);
	}
}
