// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/samples.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "bench/netns.h"
#include "host/signals.h"
#include "method/sample/sampler.h"
#include "target/prog/call_sites.h"
#include "target/prog/lines.h"
#include "target/prog/map_args.h"

/* With these, a share is known to within 1 point, and with the fewer to within 5. */
#define ENOUGH_SAMPLES 10000
#define FEW_SAMPLES 400
/* The stacks hold whole numbers, so they get the time of many runs. */
#define STACK_RUNS 1e6
/* The samples of this many calls fit into the buffer, unless a run takes milliseconds. */
#define CALLS_BETWEEN_READS 64

struct stage {
	const char *name;
	const struct object_source *source;
	struct prog_lines lines;
	struct call_sites sites;
};

/* One load of one side. */
struct sampled_load {
	struct runner *runner;
	size_t side;
	struct sampler *sampler;
	struct tracked tracked; /* the load holds its programs, so they are never gone */
	struct targets targets;
	VEC(struct stage *) stages;
};

/* The object's own copy of a loaded line, which outlasts the load and which the counts have too. */
static const struct source_line *line_in_object(const struct object_source *source,
						const struct source_line *loaded)
{
	const struct source_line *found = NULL;

	vec_for(line, &source->lines) {
		if (line->number != loaded->number ||
		    (line->number && strcmp(line->file, loaded->file) != 0))
			continue;
		if (!strcmp(line->function, loaded->function))
			return line;
		found = line->number ? line : found;
	}
	return found;
}

/* For the code before a function's first record, such as its prologue. */
static const struct source_line *first_line(const struct object_source *source,
					    const char *function)
{
	vec_for(func, &source->funcs) {
		if (!strcmp(func->name, function) && func->span_count)
			return func->spans->line;
	}
	return NULL;
}

/* The kernel's function for a helper has the helper's name in it, as bpf_skb_fib_lookup has. */
static const char *counted_name(const struct code_costs *counted, const char *function)
{
	const char *found = NULL;

	if (!strcmp(function, "bpf_user_rnd_u32"))
		return "bpf_get_prandom_u32";
	vec_for(entry, counted) {
		if (!entry->type && !strncmp(entry->name, "bpf_", strlen("bpf_")) &&
		    strstr(function, entry->name + strlen("bpf")) &&
		    (!found || strlen(entry->name) > strlen(found)))
			found = entry->name;
	}
	return found ?: function;
}

static void add_call(const struct sampled_load *self, const struct helper_call *site)
{
	struct bench_side *side = &self->runner->bench->sides[self->side];
	const struct code_costs *counted = &side->exact[EXACT_HELPER_CALLS].where.code[CODE_MAPS];
	const struct bench_map *map =
		site && site->map > 0
			? maps_find_id(&self->runner->progs[self->side].maps, site->map)
			: NULL;
	const char *name = map ? map->name : UNKNOWN_MAP;

	if (site && site->map == MAP_NONE)
		name = counted_name(counted, site->helper);
	code_costs_get(&side->time.code[CODE_MAPS], names_intern(self->runner->config->names, name),
		       map ? map_type_name(map) : NULL)
		->cost++;
}

/* The time in a helper goes to the line that called it. */
static void take_sample(void *context, const struct sample *sample)
{
	struct sampled_load *self = context;
	struct breakdown *time = &self->runner->bench->sides[self->side].time;
	const struct sample_frame *frame = sample->frames;
	struct sample_sum one = { .value = 1, .samples = 1 };
	const struct source_line *line;
	const struct stage *stage;

	while (!frame->code)
		frame++;
	stage = frame->code->owner;
	line = prog_lines_find(&stage->lines, frame->address)->line;
	line = line_in_object(stage->source, line) ?: first_line(stage->source, line->function);
	sample_sum_add(&time->stacks.total, one);
	if (line)
		call_enter(&time->stacks, (struct call_site){ CALL_LINE, NULL, line }, one);
	code_costs_get(&time->code[CODE_CALLEES], stage->name, NULL)->cost++;
	if (frame != sample->frames)
		add_call(self, call_sites_find(&stage->sites, frame->address));
}

static int add_stage(struct samples *samples, struct sampled_load *self, const struct object *part,
		     const struct bpf_program *program)
{
	const struct bench_config *config = self->runner->config;
	struct bpf_prog_info info;
	int err = prog_read_info(bpf_program__fd(program), &info)
			  ?: prog_add_target(samples->scan, info.id, &self->targets);
	const struct target *target;
	struct stage *stage;

	if (err)
		return log_err(err, "cannot look at %s: %s", bpf_program__name(program),
			       strerror(-err));
	target = self->targets.items[self->targets.count - 1];
	if (sampler_refusal(target_prog(target)))
		return log_err(-ENODATA, "%s", sampler_refusal(target_prog(target)));
	stage = *vec_push(&self->stages) = xcalloc(1, sizeof(*stage));
	stage->name = names_intern(config->names, bpf_program__name(program));
	stage->source = &config->sources[self->side][part->file->index];
	prog_lines_read(samples->scan, target, stage->source, &stage->lines);
	call_sites_read(target_prog(target), &samples->ksyms, &stage->sites);
	vec_for(func, &target_prog(target)->funcs)
		sampler_add_code(self->sampler, &self->tracked, func, stage);
	return 0;
}

static int open_load(struct samples *samples, struct sampled_load *self)
{
	int err = sampler_new(take_sample, self, &self->sampler)
			  ?: sampler_add_own_time(self->sampler);
	struct bpf_program *program;

	for_each_part(part, &self->runner->config->objects[self->side]) {
		bpf_object__for_each_program(program, part->bpf)
		{
			if (!err && bpf_program__fd(program) >= 0)
				err = add_stage(samples, self, part, program);
		}
	}
	if (!err)
		sampler_start(self->sampler);
	return err;
}

static void close_load(struct sampled_load *self)
{
	if (self->sampler) {
		sampler_stop(self->sampler);
		sampler_add_notes(self->sampler, false,
				  &self->runner->bench->sides[self->side].time_notes);
	}
	sampler_freep(&self->sampler);
	self->sampler = NULL;
	vec_for(stage, &self->stages) {
		prog_lines_clear(&(*stage)->lines);
		call_sites_clear(&(*stage)->sites);
		free(*stage);
	}
	vec_free(&self->stages);
	targets_clear(&self->targets);
}

/* All the inputs if their order matters, and otherwise as many as a timed pass takes. */
static int run_pass(struct sampled_load *self)
{
	struct runner *runner = self->runner;
	const struct loaded_prog *prog = &runner->progs[self->side];
	bool draws = runner->bench->is_sampled;
	size_t inputs = runner->bench->inputs;
	int err = netns_enter(prog->netns_fd);

	for (size_t i = 0; !err && i < (draws ? RUNNER_MAX_INPUTS : inputs); i++) {
		maps_drain(&prog->maps);
		call_prepare(&runner->call, draws ? (size_t)nrand48(runner->random) % inputs : i,
			     runner->repeat, false);
		err = call_run(&runner->call, prog->prog_fd);
		if (err)
			return call_explain(&runner->call, err);
		if (i % CALLS_BETWEEN_READS == 0)
			sampler_service(self->sampler);
	}
	return err ?: signals_stop_pending() ? -EINTR : 0;
}

static int sample_side(struct samples *samples, struct runner *runner, size_t side, size_t parts)
{
	AUTO(close_load) struct sampled_load self = { .runner = runner, .side = side };
	const struct sample_sum *total = &runner->bench->sides[side].time.stacks.total;
	__u64 wanted = total->samples + ENOUGH_SAMPLES / parts;
	__u64 end_ns = 0;
	int err;

	do {
		if (runner->reset == RESET_LOAD)
			close_load(&self);
		err = runner->reset ? runner_reset(runner, side) : 0;
		if (!err && !self.sampler)
			err = open_load(samples, &self);
		/* Each side gets up to half as long again as the timing. */
		end_ns = end_ns ?: clock_now_ns() + runner->config->limit_ns / 2 / parts;
		err = err ?: run_pass(&self);
	} while (!err && total->samples < wanted && clock_now_ns() < end_ns);
	return err;
}

int samples_take(struct samples *samples, struct runner *runner, size_t parts)
{
	enum log_level level;
	int err = 0;

	if (samples->failed)
		return 0;
	if (!samples->scan) {
		samples->scan = prog_scan_new();
		ksyms_read(KSYMS_PATH, &samples->ksyms);
	}
	level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
	for (size_t side = 0; !err && side < runner->bench->side_count; side++)
		err = sample_side(samples, runner, side, parts);
	log_set_level(level);
	if (!err || err == -EINTR)
		return err;
	samples->failed = true;
	for (size_t side = 0; side < runner->bench->side_count; side++)
		notes_add(&runner->bench->sides[side].notes, NOTE_NO_BREAKDOWN,
			  "the time cannot be split: %s", log_last_error());
	return step_down(&runner->config->probe, "cannot sample the runs: %s", log_last_error());
}

/* Samples give the costs, and the counted copy the runs and the calls. */
static void settle_code(struct code_costs *sampled, const struct code_costs *counted,
			double sample_cost)
{
	vec_for(entry, sampled) {
		entry->cost *= sample_cost;
		entry->count = NAN;
	}
	vec_for(entry, counted)
		code_costs_get(sampled, entry->name, entry->type)->count = entry->count;
	sampled->known = true;
	sampled->has_exact_counts = counted->has_exact_counts;
	sampled->sample_cost = sample_cost;
}

static void settle_side(struct bench_side *side, double mean, bool resets)
{
	struct breakdown *time = &side->time;
	AUTO(call_clear) struct call_node sampled = time->stacks;
	__u64 count = sampled.total.samples;

	time->stacks = (struct call_node){};
	if (count < FEW_SAMPLES)
		notes_add(&side->time_notes, count ? NOTE_FEW_SAMPLES : NOTE_NO_SAMPLES,
			  "its parts rest on %llu samples; %s", count,
			  resets ? "add 'warm', or give a longer capture and 'duration'"
				 : "raise the 'duration'");
	if (!count || mean <= 0)
		return;
	time->runs = STACK_RUNS;
	time->sample_cost = mean / (double)count;
	call_merge(&time->stacks, &sampled, time->sample_cost * time->runs);
	for (enum code_kind kind = 0; kind < CODE_KINDS; kind++)
		settle_code(&time->code[kind], &side->exact[EXACT_HELPER_CALLS].where.code[kind],
			    time->sample_cost);
}

void samples_settle(const struct samples *samples, struct runner *runner)
{
	struct bench *bench = runner->bench;
	int metric = metric_set_find(&bench->metrics, "time");

	for (size_t i = 0; samples->scan && !samples->failed && i < bench->side_count; i++)
		settle_side(&bench->sides[i], bench->sides[i].costs[metric].mean,
			    runner->reset >= RESET_MAPS);
}

void samples_clear(struct samples *samples)
{
	prog_scan_freep(&samples->scan);
	ksyms_clear(&samples->ksyms);
}
