// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/watch.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/signals.h"
#include "engine/prog.h"
#include "target/prog/prog.h"

#define MOST_PROGRAMS 8192
/* Program arrays can be large, so reading them gets at most one part in ARRAYS_DUTY of the time. */
#define ARRAYS_PERIOD_NS (3 * NS_PER_S)
#define ARRAYS_DUTY 1000

enum presence {
	PRESENT,
	LEAVING, /* the next snapshot is its last */
	LEFT,
};

/* Programs whose probes were opened together, and are closed once all have left. */
struct batch {
	struct targets targets;
	enum presence *presence; /* by the target's index */
	struct probes probes;
	char *error; /* why it has no probes */
};

struct watch {
	const struct args *args;
	struct probe_config config;
	struct prog_methods *methods; /* NULL if no programs are followed */
	struct probes *adopted;
	VEC(struct batch *) batches;
	size_t count;
	size_t skipped;
	__u64 started_ns;
	__u64 arrays_due_ns;
	struct snapshot before;
	struct snapshot now;
};

static void batch_free(struct batch *batch)
{
	probes_clear(&batch->probes);
	targets_clear(&batch->targets);
	free(batch->presence);
	free(batch->error);
	free(batch);
}
DEFINE_CLEANUP(struct batch *, batch_free)

/* The batch is kept even if no probe opens, so that its programs are reported and not tried again.
 */
static int add_batch(struct watch *watch, struct prog_survey *survey, const __u32 *ids,
		     size_t count)
{
	AUTO(batch_freep) struct batch *batch = xcalloc(1, sizeof(*batch));
	int err;

	for (size_t i = 0; i < count; i++) {
		err = prog_add_target(survey, ids[i], &batch->targets);
		if (err && err != -ENOENT)
			return err;
	}
	if (!batch->targets.count)
		return 0;
	/* A counter that appears with its first runs already in it hides them from rate(). */
	vec_for(target, &batch->targets)
		(*target)->named = true;
	batch->presence = xcalloc(batch->targets.count, sizeof(*batch->presence));
	err = prog_methods_open(watch->methods, &watch->config, batch->targets.items,
				batch->targets.count, &batch->probes)
		      ?: probes_start(&batch->probes);
	if (err) {
		batch->error = xstrdup(log_last_error());
		probes_clear(&batch->probes);
	}
	watch->count += batch->targets.count;
	*vec_push(&watch->batches) = take_ptr(batch);
	return watch->config.strict ? err : 0;
}

/* Marks those that no longer match, and lists the others. */
static void note_departures(struct watch *watch, const struct prog_ids *matching,
			    struct prog_ids *followed)
{
	vec_for(batch, &watch->batches) {
		vec_for(target, &(*batch)->targets) {
			enum presence *presence = &(*batch)->presence[(*target)->index];

			if (*presence != PRESENT)
				continue;
			if (prog_ids_have(matching, (*target)->id))
				*vec_push(followed) = (*target)->id;
			else
				*presence = LEAVING;
		}
	}
	prog_ids_sort(followed);
	watch->count = followed->count;
}

/* A loader fills its arrays after the load, so the first look at a program may come too early. */
static void note_tail_call_targets(struct watch *watch, struct prog_survey *survey)
{
	__u64 cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	__u64 now_ns = clock_now_ns();

	if (now_ns < watch->arrays_due_ns)
		return;
	vec_for(batch, &watch->batches) {
		vec_for(target, &(*batch)->targets) {
			if (!notes_have(&(*target)->notes, NOTE_TAIL_CALL_TARGET) &&
			    prog_survey_in_array(survey, (*target)->id))
				notes_add(
					&(*target)->notes, NOTE_TAIL_CALL_TARGET,
					"it was put in a program array; runs entered by tail call are billed to the caller");
		}
	}
	cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	watch->arrays_due_ns = now_ns + MAX(ARRAYS_PERIOD_NS, ARRAYS_DUTY * cpu_ns);
}

int watch_follow(struct watch *watch)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_ids_clear) struct prog_ids matching = {};
	AUTO(prog_ids_clear) struct prog_ids followed = {};
	AUTO(prog_ids_clear) struct prog_ids fresh = {};
	int err = watch->methods ? prog_matching_ids(survey, watch->args, &matching) : 0;
	size_t step;

	if (err)
		return err;
	note_departures(watch, &matching, &followed);
	note_tail_call_targets(watch, survey);
	vec_for(id, &matching) {
		if (!prog_ids_have(&followed, *id) && followed.count + fresh.count < MOST_PROGRAMS)
			*vec_push(&fresh) = *id;
	}
	watch->skipped = matching.count - followed.count - fresh.count;

	/* Probes that are opened together share maps and counters; `stats` has nothing to share. */
	step = watch->config.method == METHOD_STATS ? 1 : fresh.count;
	for (size_t i = 0; i < fresh.count && !err && !signals_stop_pending(); i += step)
		err = add_batch(watch, survey, &fresh.items[i], step);
	return err;
}

int watch_service(struct watch *watch)
{
	int err = watch->adopted ? probes_service(watch->adopted) : 0;

	vec_for(batch, &watch->batches)
		err = probes_service(&(*batch)->probes) ?: err;
	return err;
}

static int read_batch(const struct watch *watch, struct batch *batch, struct snapshot *snapshot)
{
	AUTO(snapshot_clear) struct snapshot whole = {};
	int err = probes_read(&batch->probes, &whole);

	for (size_t i = 0; batch->error && i < batch->targets.count; i++) {
		struct series *series =
			snapshot_add(&whole, batch->targets.items[i],
				     prog_method_name(watch->config.method ?: METHOD_FENTRY));

		series->error = xstrdup(batch->error);
		series_add(series, &watch->config.metrics.items[watch->config.metrics.count - 1]);
	}
	notes_merge(&snapshot->notes, &whole.notes);
	vec_for(series, &whole.series) {
		if (batch->presence[series->target->index] == LEFT)
			continue;
		*vec_push(&snapshot->series) = *series;
		*series = (struct series){};
	}
	return err;
}

/* After a snapshot: whether the batch has a target in it. */
static bool advance(struct batch *batch)
{
	bool shown = false;

	for (size_t i = 0; i < batch->targets.count; i++) {
		shown |= batch->presence[i] != LEFT;
		if (batch->presence[i] == LEAVING)
			batch->presence[i] = LEFT;
	}
	return shown;
}

int watch_read(struct watch *watch)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	int err = watch->adopted ? probes_read(watch->adopted, &snapshot) : 0;
	size_t kept = 0;

	snapshot.taken_ns = clock_read_ns(CLOCK_REALTIME);
	snapshot.elapsed_ns = clock_now_ns() - watch->started_ns;
	vec_for(batch, &watch->batches)
		err = err ?: read_batch(watch, *batch, &snapshot);
	if (err)
		return err;
	snapshot_clear(&watch->before);
	watch->before = watch->now;
	watch->now = snapshot;
	snapshot = (struct snapshot){};
	vec_for(batch, &watch->batches) {
		if (advance(*batch))
			watch->batches.items[kept++] = *batch;
		else
			batch_free(*batch);
	}
	watch->batches.count = kept;
	return 0;
}

/* Now, since there may be no program yet to find it out with. */
static int check_method(struct watch *watch)
{
	AUTO_FREE char *why = watch->config.method == METHOD_FENTRY ? prog_try_fentry() : NULL;

	if (why)
		return log_err(-EOPNOTSUPP, "cannot use method fentry: %s", why);
	return watch->config.method == METHOD_STATS ? prog_methods_start_stats(watch->methods) : 0;
}

/* A name or a pin may come later; an id does not come back. */
static int check_matches(const struct watch *watch)
{
	if (watch->count || !watch->args->progs.count)
		return 0;
	vec_for(selector, &watch->args->progs) {
		if (selector->kind == SELECT_ID)
			return log_err(
				-ENOENT,
				"no loaded program has the id %s and fits the selectors; see 'bpfprof prog list'",
				selector->text);
	}
	log_warn("no loaded program matches yet; waiting for one");
	return 0;
}

static int begin_following(struct watch *watch)
{
	AUTO(prog_survey_freep) struct prog_survey *survey = prog_survey_new();
	AUTO(prog_ids_clear) struct prog_ids ids = {};

	/* The first call finds a wrong selector or a lack of privileges, before anything is
	 * changed. */
	watch->methods = prog_methods_new();
	return prog_matching_ids(survey, watch->args, &ids)
		       ?: check_method(watch)
		       ?: watch_follow(watch)
		       ?: (signals_stop_pending() ? 0 : check_matches(watch));
}

int watch_open(const struct args *args, const struct probe_config *config, struct watch **out)
{
	AUTO(watch_freep) struct watch *watch = xcalloc(1, sizeof(*watch));

	watch->args = args;
	if (config) {
		int err;

		watch->config = *config;
		err = begin_following(watch);
		if (err)
			return err;
	}
	watch->started_ns = clock_now_ns();
	*out = take_ptr(watch);
	return 0;
}

int watch_adopt(struct watch *watch, struct probes *probes)
{
	watch->adopted = probes;
	return probes_start(probes);
}

const struct snapshot *watch_now(const struct watch *watch)
{
	return &watch->now;
}

const struct snapshot *watch_before(const struct watch *watch)
{
	return &watch->before;
}

size_t watch_count(const struct watch *watch)
{
	return watch->count;
}

size_t watch_skipped(const struct watch *watch)
{
	return watch->skipped;
}

void watch_free(struct watch *watch)
{
	snapshot_clear(&watch->before);
	snapshot_clear(&watch->now);
	vec_for(batch, &watch->batches)
		batch_free(*batch);
	vec_free(&watch->batches);
	prog_methods_freep(&watch->methods);
	free(watch);
}
