// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `prog bench`: measures programs in an object file, or compares those of two. */
#include <errno.h>

#include "cli/grammar.h"
#include "base/text.h"
#include "bench/results.h"
#include "diff/compare.h"
#include "diff/print.h"
#include "format/flame.h"
#include "format/report_rows.h"
#include "host/signals.h"

/* The parser takes any word that it does not know for a file. */
static int check_misspelt(const char *word, bool is_first)
{
	AUTO_FREE char *path = xasprintf("%.*s", (int)strcspn(word, ":"), word);
	struct text_hint hint = { .word = word };

	if (strpbrk(word, "./") || !strcmp(path, "-") || !access(path, F_OK) || !access(word, F_OK))
		return 0;
	for (size_t i = 0; i < KEY_COUNT; i++) {
		if (commands[CMD_PROG_BENCH].keywords & BIT(i))
			text_hint_offer(&hint, keywords[i].word);
	}
	for (const struct metric_def *def = metric_defs; def->name; def++)
		text_hint_offer(&hint, def->name);
	if (!hint.best && is_first)
		return 0;
	if (!hint.best)
		return log_err(
			-EUSAGE,
			"'%s' is no file, metric or keyword; see 'bpfprof help prog bench' and 'bpfprof metric list'",
			word);
	return log_err(-EUSAGE, "'%s' is no file, metric or keyword; did you mean '%s'?", word,
		       hint.best);
}

static int check_args(const struct args *args)
{
	int err = 0;

	if ((args->has_threshold || args->same_verdicts) && args->words.count < 2)
		return log_err(
			-EUSAGE, "'%s' needs two files to compare: OLD NEW",
			keywords[args->has_threshold ? KEY_THRESHOLD : KEY_SAME_VERDICTS].word);
	vec_for(word, &args->words)
		err = err ?: check_misspelt(*word, word == args->words.items);
	return err;
}

/* Of the first counted metric that was named. */
static int draw(const struct suite *suite, struct printer *printer, const struct row_kind *kind,
		const void *result)
{
	const struct metric *metric = suite->config.probe.metrics.items;
	bool compares = suite->file_count > 1;
	AUTO(call_clear) struct call_node root = {};
	AUTO_FREE char *title = NULL;
	AUTO_FREE char *subtitle = NULL;
	size_t runs = 0;

	if (!format_has_stacks(formats[printer->format]) ||
	    !metric_set_has(&suite->config.probe.metrics, metric_is_counted))
		return printer_put(printer, kind, result);
	while (!metric_is_counted(metric))
		metric++;
	suite_add_stacks(suite, metric, &root);
	call_sort(&root);
	vec_for(entry, &suite->entries)
		runs += entry->bench->is_removed ? 0 : entry->bench->inputs;
	title = xasprintf("%s of %s%s%s", metric->name, suite->files[compares].path,
			  compares ? ", against " : "", compares ? suite->files[0].path : "");
	subtitle = xasprintf("%llu in %zu run%s, counted exactly", root.total.value, runs,
			     runs == 1 ? "" : "s");
	return printer_draw(printer,
			    &(struct flame){ &root, title, subtitle, metric, .compares = compares,
					     .of_programs = true },
			    kind, result);
}

static void warn_of(const struct notes *notes, struct notes *said)
{
	size_t before = said->count;

	notes_merge(said, notes);
	for (size_t i = before; i < said->count; i++)
		log_warn("%s", said->items[i].text);
}

static int print_one(const struct args *args, const struct suite *suite, struct printer *printer)
{
	AUTO(report_freep) struct report *report = suite_report(suite, &args->view);
	AUTO(notes_clear) struct notes said = {};

	if (formats[printer->format]->draws) {
		warn_of(&report->notes, &said);
		vec_for(row, &report->rows)
			warn_of(&row->notes, &said);
	}
	return draw(suite, printer, &report_rows, report);
}

static int print_pair(const struct args *args, const struct suite *suite, struct printer *printer)
{
	AUTO(comparisons_clear) struct comparisons comparisons = {};
	AUTO(notes_clear) struct notes said = {};

	suite_compare(suite, &args->view, &comparisons);
	if (formats[printer->format]->draws) {
		vec_for(row, &comparisons.rows)
			warn_of(&row->notes, &said);
	}
	return compare_judge(args, &comparisons) ?: draw(suite, printer, &comparison_rows, &comparisons) ?: compare_status(&comparisons);
}

/* A page has room for the lines. But another metric would be another test for a gate to pass. */
static struct args with_page_defaults(const struct args *args)
{
	struct args own = *args;

	if (!formats[args->format]->is_page)
		return own;
	if (args->metrics.defaulted && !args->has_threshold)
		metric_set_ensure(&own.metrics, "bpf_instructions");
	if (metric_set_has(&own.metrics, metric_is_counted))
		own.view.places[PLACE_FUNC] = own.view.places[PLACE_LINE] = true;
	return own;
}

int cmd_prog_bench(const struct args *asked, struct output *output)
{
	const struct args own = with_page_defaults(asked);
	const struct args *args = &own;
	struct printer printer = printer_for(args, output);
	AUTO(suite_clear) struct suite suite = {};
	int err = check_args(args);

	if (err)
		return err;
	/* An input may be a pipe that never ends, and there is no result yet to print. */
	signals_unblock();
	err = suite_open(&suite, args, formats[args->format]->draws);
	signals_block();
	err = err ?: suite_measure(&suite);
	if (err)
		return err;
	return (suite.file_count > 1 ? print_pair : print_one)(args, &suite, &printer);
}
