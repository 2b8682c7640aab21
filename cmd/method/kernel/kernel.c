// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/waits.h"
#include "host/signals.h"
#include "method/fentry/try.h"
#include "method/kernel/state.h"
#include "method/trials.h"
#include "target/prog/select.h"
#include "target/prog/scan.h"

char *kernel_method_try(void)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	char *no_fentry = fentry_try();
	int id = no_fentry ? -1 : libbpf_find_vmlinux_btf_id(EMPTY_FUNCTION, BPF_TRACE_FENTRY);
	AUTO_CLOSE int fd = id < 0 ? id
				   : fentry_load(PROG_OWN_PREFIX "try", BPF_TRACE_FENTRY, code,
						 ARRAY_SIZE(code), 0, id);
	AUTO_CLOSE int link = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);

	if (no_fentry)
		return no_fentry;
	if (id < 0)
		return xstrdup(
			"this kernel does not describe its functions; it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted");
	if (!kernel_has_exchange())
		return xstrdup(
			"this kernel's BPF lacks atomic exchange; kernel functions need Linux 5.15");
	if (link < 0)
		return xasprintf(
			"this kernel puts no fentry probes on its own functions (%s); it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, and on arm64 Linux 6.4",
			strerror(-link));
	return NULL;
}

int kernel_method_check(void)
{
	AUTO_FREE char *why_not = kernel_method_try();

	return why_not ? log_err(-EOPNOTSUPP, "cannot probe kernel functions: %s", why_not) : 0;
}

static int kernel_open(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;
	int err = metric_plan_open_counters(&self->plan, method->config, MODE_KERNEL,
					    fentry_has_read_value);

	if (err || !(method->config->budget || method->config->adapts_every))
		return err;
	method->fd = waits_open();
	return throttler_open(&self->throttler, method, &kernel_throttle_ops,
			      kernel_cpu_limit(self));
}

/* `target` is NULL for a function of calibration. */
static void kernel_add_target(struct method *method, struct target *target)
{
	struct kernel_probes *self = (struct kernel_probes *)method;
	__u32 index = self->funcs.count;

	*vec_push(&self->funcs) = (struct probed_kfunc){
		self,
		target,
		index,
		.prog_fds = { -1, -1 },
		.link_fds = { -1, -1 },
		.throttle = { target ? target->name : NULL, &self->price,
			      .level.every = target ? method->config->every : 1 },
	};
	self->target_count += target != NULL;
}

static char *explain(int err)
{
	if (err == -EINTR || err == -E2BIG || err == -EMFILE || err == -ENFILE)
		return fentry_explain(NULL, err);
	if (err == -EBUSY)
		return xstrdup(
			"another tracer or a live patch has taken it for itself; end that one");
	return xasprintf(
		"the kernel refuses a probe on it (%s); name a function that it calls, or one that calls it",
		strerror(-err));
}

static int load_target(struct probed_kfunc *func)
{
	return kfunc_load(func, kernel_func(func->target));
}

/* Does one step for each target that has no error yet. */
static void for_each_target(struct kernel_probes *self, const char *what,
			    int (*step)(struct probed_kfunc *func))
{
	__u64 start_ns = clock_now_ns();

	vec_for(func, &self->funcs) {
		int err = !func->target || func->error ? 0
			  : signals_stop_pending()     ? -EINTR
						       : step(func);

		if (!err)
			continue;
		kfunc_unload(func);
		func->error = explain(err);
	}
	log_debug("%s took %.1f ms", what, (double)(clock_now_ns() - start_ns) / NS_PER_MS);
}

/* All are loaded first, so that none is attached for longer than needed. */
static int attach_targets(struct kernel_probes *self)
{
	const struct probed_kfunc *first = NULL;
	size_t failed = 0;

	for_each_target(self, "loading", load_target);
	for_each_target(self, "attaching", kfunc_attach);
	vec_for(func, &self->funcs) {
		first = first ?: func->error ? func : NULL;
		failed += func->error != NULL;
	}
	if (!first)
		return 0;
	if (failed == self->target_count)
		return log_err(-ENODATA, "cannot probe %s: %s", first->target->name, first->error);
	return step_down(self->method.config, "cannot probe %zu of the functions, such as %s: %s",
			 failed, first->target->name, first->error);
}

static int kernel_attach(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;
	const struct method_config *config = method->config;
	int err;

	for (size_t i = 0; i < KERNEL_CALIBRATION_FUNCS; i++)
		kernel_add_target(method, NULL);
	err = kernel_probes_load(self);
	if (!err && (config->budget || config->adapts_every ||
		     !(config->raw || metric_set_counts_only(&config->metrics))))
		err = kernel_probes_calibrate(self);
	return err ?: attach_targets(self);
}

static bool is_own(const struct probed_kfunc *func, __u32 prog_id)
{
	for (enum end end = 0; end < ENDS; end++) {
		struct bpf_prog_info info;

		if (func->prog_fds[end] >= 0 && !prog_read_info(func->prog_fds[end], &info) &&
		    info.id == prog_id)
			return true;
	}
	return false;
}

/* Another fentry or fexit program on the same function may run between our two. */
static void look_for_tracers(struct kernel_probes *self)
{
	AUTO(prog_links_clear) struct prog_links links = {};

	if (!metric_set_counts_only(self->plan.metrics))
		prog_links_add_new(&links, &self->latest_link);
	vec_for(link, &links) {
		for (size_t i = 0; i < self->target_count; i++) {
			struct probed_kfunc *func = &self->funcs.items[i];
			const struct kernel_func *code = kernel_func(func->target);

			func->has_other_tracer |= link->target_id == code->btf_object &&
						  link->target_btf_id == code->btf_id &&
						  !is_own(func, link->prog_id);
		}
	}
}

static void set_active(struct kernel_probes *self, bool active)
{
	for (size_t i = 0; i < self->target_count; i++)
		kernel_throttle_ops.set_active(&self->funcs.items[i].throttle, active);
}

static int kernel_start(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;

	look_for_tracers(self);
	set_active(self, true);
	throttler_start(&self->throttler);
	return 0;
}

static int kernel_service(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;

	if (throttler_service(&self->throttler))
		return 0;
	kernel_probes_take_turns(self);
	look_for_tracers(self);
	return 0;
}

static void kernel_stop(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;

	throttler_stop(&self->throttler);
	set_active(self, false);
	/* The calls that are open stay unmeasured, since the run is over. */
	vec_for(func, &self->funcs)
		kfunc_site(func)->epoch++;
	vec_for(func, &self->funcs)
		kfunc_detach(func);
	self->stopped = true;
}

static int kernel_read(struct method *method, struct snapshot *snapshot)
{
	struct kernel_probes *self = (struct kernel_probes *)method;

	return throttler_read(&self->throttler, snapshot)
		       ?: kernel_probes_add_series(self, NULL, snapshot);
}

static void kernel_clear(struct method *method)
{
	struct kernel_probes *self = (struct kernel_probes *)method;

	vec_for(func, &self->funcs) {
		kfunc_unload(func);
		throttle_clear(&func->throttle);
		free(func->error);
	}
	vec_free(&self->funcs);
	kernel_probes_unload(self);
	throttler_clear(&self->throttler);
	metric_plan_clear(&self->plan);
	fd_close(&method->fd);
}

const struct method_ops kernel_method = {
	.name = "fentry",
	.code = CODE_KERNEL,
	.abilities = ABILITY_SINGLE_RUNS | ABILITY_ANY_METRIC | ABILITY_BUDGET,
	.size = sizeof(struct kernel_probes),
	.check_machine = kernel_method_check,
	.open = kernel_open,
	.add_target = kernel_add_target,
	.attach = kernel_attach,
	.start = kernel_start,
	.service = kernel_service,
	.stop = kernel_stop,
	.read = kernel_read,
	.clear = kernel_clear,
};
