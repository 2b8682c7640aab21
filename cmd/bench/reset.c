// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Gives a side a new load, or its maps as `setup` left them. */
#include <errno.h>

#include "bench/map_state.h"
#include "bench/state.h"

static int load_side(struct runner *runner, size_t side)
{
	struct loaded_prog *prog = &runner->progs[side];
	struct object *object = &runner->config->objects[side];
	int err = loaded_enter(prog, object) ?: object_parse(object) ?: object_load(object);

	err = err ?: runner_set_up_again(runner, prog);
	if (err)
		return err;
	runner->has_run[side] = false;
	if (runner->reset == RESET_MAPS)
		maps_save(&prog->maps);
	if (!runner->fresh && runner->call.runnable->input == INPUT_XDP)
		loaded_allow_repeats(prog);
	for (size_t input = 0; !err && runner->config->warm && input < runner->bench->inputs;
	     input++)
		err = runner_run_once(runner, input, prog);
	return err && err != -EINTR ? call_explain(&runner->call, err) : err;
}

static void unload_side(struct runner *runner, size_t side)
{
	struct object *object = &runner->config->objects[side];
	struct object again = object_like(object);

	loaded_clear(&runner->progs[side]);
	object_clear(object);
	*object = again;
}

/*
 * Where its code and its maps land in memory changes a program's speed by up to a third, for as
 * long as it stays loaded. With both sides unloaded, and then loaded in a random order, neither is
 * more likely to get the better place.
 */
int runner_reload(struct runner *runner)
{
	size_t count = runner->bench->side_count;
	size_t first = (size_t)nrand48(runner->random) % count;
	int err = 0;

	for (size_t i = 0; i < count; i++)
		unload_side(runner, (first + i) % count);
	first = (size_t)nrand48(runner->random) % count;
	for (size_t i = 0; !err && i < count; i++)
		err = load_side(runner, (first + i) % count);
	return err;
}

int runner_reset(struct runner *runner, size_t side)
{
	int err = 0;

	if (runner->has_run[side] && runner->reset == RESET_LOAD) {
		unload_side(runner, side);
		err = load_side(runner, side);
	} else if (runner->has_run[side]) {
		err = maps_restore(&runner->progs[side].maps);
	}
	runner->has_run[side] = true;
	return err;
}

static int reset_of_side(struct runner *runner, size_t side, enum reset *reset)
{
	struct bench_maps *maps = &runner->progs[side].maps;
	enum maps_change change = maps_compare(maps);
	/* A pass can leave the maps as it found them, as when each flow in it also ends. */
	bool may_need_order = runner->bench->inputs > 1 && maps_hold_state(maps);
	enum reset tried;
	int err;

	*reset = maps->has_unsaved ? RESET_LOAD : change ? RESET_MAPS : RESET_NONE;
	runner->writes_maps[side] = change != MAPS_UNCHANGED;
	if (!maps->has_unsaved && (change == MAPS_KEYS_CHANGED || (!change && !may_need_order)))
		return 0;
	/* Most values that change are statistics, which no later run looks at. */
	err = runner_try_resets(runner, side, false, &tried);
	if (err)
		return err == -EINTR ? err : 0;
	if (runner->config->warm)
		*reset = tried ? RESET_ORDER : RESET_NONE;
	else if (tried == RESET_ORDER || (!tried && change == MAPS_KEYS_CHANGED))
		*reset = RESET_MAPS;
	else if (*reset) /* Otherwise passes differ only by chance. */
		*reset = tried;
	return 0;
}

void runner_require_reset(struct runner *runner, size_t side, enum reset reset)
{
	runner->reset = reset > runner->reset ? reset : runner->reset;
	runner->fresh = true;
	if (reset == RESET_ORDER)
		return;
	notes_add(
		&runner->bench->sides[side].notes, NOTE_MAPS_RESET,
		"its work depends on what earlier runs left in its maps, so each pass starts %s; 'warm' measures later passes",
		reset == RESET_LOAD ? "from a new load, with cold caches"
				    : "from the maps as 'setup' left them");
}

int runner_choose_reset(struct runner *runner)
{
	for (size_t side = 0; side < runner->bench->side_count; side++) {
		enum reset reset;
		int err = reset_of_side(runner, side, &reset);

		if (err)
			return err;
		runner->has_run[side] = true;
		if (reset)
			runner_require_reset(runner, side, reset);
	}
	return 0;
}

int runner_check_reset(struct runner *runner)
{
	for (size_t side = 0; !runner->reset && side < runner->bench->side_count; side++) {
		enum reset reset = RESET_NONE;
		int err = runner->writes_maps[side] ? runner_try_resets(runner, side, true, &reset)
						    : 0;

		if (err == -EINTR)
			return err;
		if (!err && reset) {
			runner_require_reset(runner, side, reset);
			runner->plan_holds = false;
		}
	}
	return runner->plan_holds ? 0 : -EAGAIN;
}
