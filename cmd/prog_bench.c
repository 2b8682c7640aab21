// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog bench`: measures a program in an object file, or compares two. */
#include <errno.h>

#include "cli/grammar.h"
#include "base/clock.h"
#include "base/text.h"
#include "diff/compare.h"
#include "format/format.h"
#include "host/signals.h"
#include "bench/bench.h"
#include "bench/call.h"
#include "bench/input/packet_file.h"

#define DEFAULT_LIMIT_NS (3 * NS_PER_S)
/* What is left of a 4 KiB page beside the kernel's own data, in any configuration. */
#define LINEAR_PACKET_BYTES 3072

/* The parser takes any word that it does not know for a file. */
static int check_misspelt(const char *word)
{
	struct text_hint hint = { .word = word };

	if (strpbrk(word, "./:") || !strcmp(word, "-") || !access(word, F_OK))
		return 0;
	for (size_t i = 0; i < KEY_COUNT; i++) {
		if (commands[CMD_PROG_BENCH].keywords & BIT(i))
			text_hint_offer(&hint, keywords[i].word);
	}
	for (const struct metric_def *def = metric_defs; def->name; def++)
		text_hint_offer(&hint, def->name);
	if (!hint.best)
		return 0;
	return log_err(-EUSAGE, "'%s' is no file, metric or keyword; did you mean '%s'?", word,
		       hint.best);
}

static int open_objects(const struct args *args, struct bench_config *config,
			struct targets *targets)
{
	struct object *objects = config->objects;
	int err = 0;

	config->count = args->words.count;
	for (size_t i = 0; !err && i < config->count; i++)
		err = check_misspelt(args->words.items[i])
			      ?: object_open(args->words.items[i], &objects[i]);
	for (size_t i = 0; !err && i < config->count; i++)
		err = object_select(&objects[i], objects[!i].name, targets);
	if (!err && config->count > 1 && objects[0].runnable != objects[1].runnable)
		return log_err(-EINVAL,
			       "%s is of type %s and %s of type %s; compare programs of one type",
			       args->words.items[0], objects[0].target->type, args->words.items[1],
			       objects[1].target->type);
	return err;
}

static size_t longest_packet(const struct bench_config *config)
{
	for (size_t i = 0; i < config->count; i++) {
		if (strcmp(bpf_program__section_name(config->objects[i].program), "xdp.frags") != 0)
			return LINEAR_PACKET_BYTES;
	}
	return PACKET_MAX_BYTES;
}

static int read_inputs(const struct args *args, struct bench_config *config)
{
	int err = args->ctx_in ? input_read(args->ctx_in, CONTEXT_MAX_BYTES, &config->context) : 0;

	if (err)
		return err;
	if (config->objects->runnable->input == INPUT_CONTEXT) {
		if (!args->data_in)
			return 0;
		return log_err(-EUSAGE, "a %s program takes no packet; give its input with ctx_in",
			       config->objects->target->type);
	}
	config->packets.max_size = longest_packet(config);
	err = packets_read(args->data_in, &config->packets);
	if (err || !config->packets.ends_early)
		return err;
	return step_down(&config->probe,
			 "%s ends inside a packet, so only the %zu before it count; copy it again",
			 input_name(args->data_in), config->packets.list.count);
}

static int print_one(const struct args *args, const struct bench *bench, struct output *output)
{
	struct printer printer = printer_for(args, output);
	AUTO(snapshot_clear)
	struct snapshot snapshot = { .taken_ns = clock_read_ns(CLOCK_REALTIME) };
	AUTO(report_freep) struct report *report = NULL;

	bench_to_snapshot(bench, &snapshot);
	report = report_between(NULL, &snapshot, &(struct view){ .by[BY_RET] = true },
				&bench->machine);
	return printer_write(&printer, report);
}

static int print_pair(const struct args *args, const struct bench *bench, struct output *output)
{
	AUTO(comparisons_clear) struct comparisons comparisons = {};

	bench_to_comparisons(bench, &comparisons);
	return compare_finish(args, &comparisons, output);
}

int cmd_prog_bench(const struct args *args, struct output *output)
{
	AUTO(targets_clear) struct targets targets = {};
	AUTO(bench_config_clear)
	struct bench_config config = {
		.setup = args->setup,
		.limit_ns = args->duration_ns ?: DEFAULT_LIMIT_NS,
	};
	AUTO(bench_clear) struct bench bench = {};
	int err;

	if (args->has_threshold && args->words.count < 2)
		return log_err(-EUSAGE, "'threshold' needs two files to compare: OLD NEW");
	method_config_init(&config.probe, args, NULL);
	/* An input may be a pipe that never ends, and there is no result yet to print. */
	signals_unblock();
	err = open_objects(args, &config, &targets) ?: read_inputs(args, &config);
	signals_block();
	err = err ?: bench_measure(&config, &bench);
	if (err)
		return err;
	return config.count > 1 ? print_pair(args, &bench, output)
				: print_one(args, &bench, output);
}
