// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/calibrate.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <sys/mman.h>

#include "method/baseline.h"
#include "method/patch/hook_code.h"
#include "method/patch/ticks.h"

#define ROUNDS 21
#define CALLS 128

/* Code from a file can be mapped also where memory must not be both written and run. */
int patch_calibrator_open(struct patch_calibrator *self, const struct hook_settings *settings)
{
	struct hook_settings own = *settings;
	AUTO_CLOSE int fd = memfd_create("bpfprof-hook", MFD_CLOEXEC);
	struct hook_header *hook;
	void *mapped;
	int err;

	own.func_count = 1;
	own.record_count = 0;
	own.above = INT64_MAX;
	err = hook_memory_open(&self->memory, own);
	if (err)
		return err;
	hook = self->memory.hook;
	mapped = mmap(NULL, hook->settings.state_size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapped != MAP_FAILED) {
		self->state = mapped;
		/* Any offset has the hook take the way that it takes in a program with libc. */
		hook->process = (struct hook_process){ .tid_offset = sizeof(void *),
						       .shared = (uintptr_t)self->memory.shared,
						       .state = (uintptr_t)mapped };
		mapped = write(fd, hook, hook_code_size) != (ssize_t)hook_code_size
				 ? MAP_FAILED
				 : mmap(NULL, hook_code_size, PROT_READ | PROT_EXEC, MAP_PRIVATE,
					fd, 0);
	}
	if (mapped == MAP_FAILED)
		return log_err(-errno, "cannot calibrate the patches: %m; use 'method uprobe'");
	self->code = mapped;
	return 0;
}

static double time_trial(const struct patch_calibrator *self, __u32 offset)
{
	void (*trial)(void) = (void (*)(void))(self->code + offset);
	__u64 start = ticks_now();

	for (int i = 0; i < CALLS; i++)
		trial();
	return (double)(ticks_now() - start) / CALLS;
}

/* The trials' function has the first cell of all. */
static struct hook_cell *trial_cell(const struct patch_calibrator *self)
{
	return hook_memory_at(&self->memory, hook_memory_chunk_at(&self->memory, 0));
}

/* What a call of the trial costs beyond an empty function. */
static double cost_of(const struct patch_calibrator *self, __u32 offset, __u32 every,
		      struct calibration *window)
{
	struct hook_cell *cell = trial_cell(self);
	double windows[ROUNDS];
	double costs[ROUNDS];

	self->memory.shared->funcs[0].every = every;
	time_trial(self, offset);
	cell->countdown = every > 1 ? UINT32_MAX : 1;
	cell->rest = 0;
	cell->weight = 1;
	for (int i = 0; i < ROUNDS; i++) {
		__u64 before = cell->raw;

		costs[i] =
			time_trial(self, offset) - time_trial(self, self->memory.hook->plain_trial);
		windows[i] = ldexp((double)(cell->raw - before), -TICK_FRACTION_BITS) / CALLS;
	}
	if (window)
		*window = baseline_of(windows, ROUNDS);
	return fmax(baseline_of(costs, ROUNDS).per_run, 0);
}

struct patch_costs patch_calibrate(struct patch_calibrator *self)
{
	const struct hook_header *hook = self->memory.hook;
	struct patch_costs costs = {};

	if (hook->settings.cell_size == SHORT_CELL_BYTES) {
		costs.counted = costs.untimed = cost_of(self, hook->counted_trial, 1, NULL);
		return costs;
	}
	costs.timed = cost_of(self, hook->timed_trial, 1, &costs.window);
	/* Most of the window is the clock, whose readings are all that an untimed hit saves. */
	costs.untimed = hook->settings.flags & HOOK_SKIPS
				? cost_of(self, hook->timed_trial, 2, NULL)
				: fmax(costs.timed - 2 * costs.window.per_run, 0);
	costs.counted = costs.untimed / 2;
	return costs;
}

void patch_calibrator_clear(struct patch_calibrator *self)
{
	if (self->code)
		munmap(self->code, hook_code_size);
	if (self->state)
		munmap(self->state, self->memory.hook->settings.state_size);
	hook_memory_clear(&self->memory);
}
