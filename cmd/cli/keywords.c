// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What each keyword does to the arguments. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdint.h>

#include "cli/parse.h"
#include "cli/value.h"
#include "base/clock.h"
#include "base/text.h"

#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define ARG_NUMBER_MAX 16
/* Below this, bpfprof's own wake-ups would use it up. */
#define BUDGET_MIN 0.001

int unknown_word(const char *kind, const char *word, const char *nearest, const char *remedy)
{
	if (nearest)
		return log_err(-EUSAGE, "unknown %s '%s'; did you mean '%s'?", kind, word, nearest);
	return log_err(-EUSAGE, "unknown %s '%s'; %s", kind, word, remedy);
}

int choice_parse(const char *kind, const char *const *choices, const char *word)
{
	int index = grammar_find_choice(choices, word);
	AUTO_FREE char *all = grammar_join(choices, ~0U, ", ");
	AUTO_FREE char *remedy = xasprintf("use one of %s", all);
	struct text_hint hint = { .word = word };

	if (index >= 0)
		return index;
	while (*choices)
		text_hint_offer(&hint, *choices++);
	return unknown_word(kind, word, hint.best, remedy);
}

int func_selector_parse(const char *word, struct func_selector *selector)
{
	const char *colon = strchr(word, ':');

	if (!colon || !colon[1])
		return log_err(-EUSAGE,
			       "'%s' names no function; write BINARY:FUNCTION, as in libc:malloc",
			       word);
	selector->text = word;
	selector->binary = colon == word ? NULL : xcheck(strndup(word, colon - word));
	selector->glob = colon + 1;
	return 0;
}

/* A path may have colons in it, so a POINT is divided from its end. */
static int point_parse(const char *word, struct func_selector *point)
{
	const char *last = strrchr(word, ':');
	const char *colon = last ? memrchr(word, ':', last - word) : NULL;
	__u64 line = 0;

	if (!colon || colon + 1 == last || !last[1] ||
	    (colon[1] != '%' && (!value_number(last + 1, 10, INT32_MAX, &line) || !line)))
		return log_err(
			-EUSAGE,
			"'%s' names no point; write BINARY:%%PROVIDER:NAME for a USDT probe, or BINARY:FILE:LINE, as in ./app:main.c:42",
			word);
	point->text = word;
	point->binary = colon == word ? NULL : xcheck(strndup(word, colon - word));
	point->glob = colon + 1;
	return 0;
}

static int bad_value(enum keyword_id id, const char *value, const char *wanted)
{
	return log_err(-EUSAGE, "bad %s '%s'; give %s", keywords[id].word, value, wanted);
}

static int check_assignment(enum keyword_id id, const char *value, const char *wanted)
{
	return *value != '=' && strchr(value, '=') ? 0 : bad_value(id, value, wanted);
}

static int apply_selector(enum keyword_id id, const char *value, struct args *args)
{
	struct prog_selector selector = { .kind = (enum selector_kind)id, .text = value };
	__u64 number = 0;

	/* As bpftool reads it, so that one spelling is one program in every line. */
	if (id == KEY_ID && !value_number(value, 0, UINT32_MAX, &number))
		return bad_value(id, value, "a number from 'bpfprof prog list'");
	if (id == KEY_TAG && !value_tag(value, selector.tag))
		return bad_value(id, value, "16 hexadecimal digits from 'bpfprof prog list'");
	if (id == KEY_OWNER && !value[strspn(value, "0123456789")] &&
	    (!value_number(value, 10, INT32_MAX, &number) || !number))
		return bad_value(id, value, "a process id, or a pattern for the name of a process");
	selector.id = number;
	*vec_push(&args->progs) = selector;
	return 0;
}

static int apply_like(const char *const *values, struct args *args)
{
	int id = choice_parse("selector", keywords[KEY_LIKE].choices, values[0]);

	return id < 0 ? id : apply_selector(id, values[1], args);
}

static int read_count(enum keyword_id id, const char *value, __u32 max, __u32 *count)
{
	AUTO_FREE char *wanted = xasprintf("a whole number from 1 to %u", max);
	__u64 number;

	if (!value_number(value, 10, max, &number) || !number)
		return bad_value(id, value, wanted);
	*count = number;
	return 0;
}

static int read_metric(const char *word, struct metric *metric)
{
	struct text_hint hint = { .word = word };
	int err = metric_parse(word, metric);

	if (err != -ENOENT)
		return err;
	for (const struct metric_def *def = metric_defs; def->name; def++)
		text_hint_offer(&hint, def->name);
	return unknown_word("metric", word, hint.best, "see 'bpfprof metric list'");
}

static int apply_sort(const char *value, struct view *view)
{
	static const char *const fields[] = { "mean", "self", "self_total", "p99",
					      "p999", "max",  NULL };
	AUTO_FREE char *name = xstrdup(value);
	char *dot = strrchr(name, '.');
	struct metric metric;
	int field = -1;
	int err;

	if (!strcmp(value, "runs") || !strcmp(value, "name")) {
		view->sort = *value == 'r' ? SORT_RUNS : SORT_NAME;
		return 0;
	}
	if (dot) {
		*dot = '\0';
		field = choice_parse("sort field", fields, dot + 1);
		if (field < 0)
			return field;
	}
	err = read_metric(name, &metric);
	if (err)
		return err;
	view->sort = SORT_MEAN + field;
	memcpy(view->sort_metric, metric.name, sizeof(metric.name));
	return 0;
}
_Static_assert(SORT_TOTAL == SORT_MEAN - 1 && SORT_MAX == SORT_MEAN + 5, "the order of `fields`");

static int apply_above(const char *name, const char *value, struct args *args)
{
	struct metric metric;
	int err;

	args->above_gap = !strcmp(name, "gap");
	if (args->above_gap)
		return value_time(value, 1, &args->above_value)
			       ? 0
			       : bad_value(KEY_ABOVE, value, "a time, as in 'above gap 2ms'");
	err = read_metric(name, &metric);
	if (err)
		return err;
	if (metric.source == METRIC_RUNS)
		return bad_value(KEY_ABOVE, name, "a cost, as in 'above time 50us'");
	if (!strcmp(metric.unit, "ns") ? !value_time(value, 1, &args->above_value)
				       : !value_number(value, 10, INT64_MAX, &args->above_value))
		return bad_value(KEY_ABOVE, value,
				 "a count, or for a time one such as 50us or 2ms");
	/* The probes compare the counts as they are. */
	if (metric.scale)
		args->above_value = (__u64)fmin((double)args->above_value / metric.scale, 0x1p62);
	memcpy(args->above_metric, metric.name, sizeof(metric.name));
	return 0;
}

static int apply_arg(enum keyword_id id, const char *value, struct arg_specs *specs)
{
	AUTO_FREE char *text = xstrdup(value);
	char *type_name = text;
	const char *name = strsep(&type_name, ":");
	int type = ARG_S64;
	__u64 number = 0;

	if (!isalpha((unsigned char)*name) && *name != '_' && !(*name & 0x80) &&
	    (!value_number(name, 10, ARG_NUMBER_MAX, &number) || !number))
		return bad_value(
			id, value,
			"its name, or its number from 1 to 16, and perhaps a type, as in request.size, 1 or 2:str");
	if (type_name)
		type = choice_parse("type of argument", arg_type_names, type_name);
	if (type < 0)
		return type;
	if (specs->count == ARG_SLOTS)
		return log_err(-EUSAGE, "a record takes at most %d arguments; leave out 'arg %s'",
			       ARG_SLOTS, value);
	specs->items[specs->count++] =
		(struct arg_spec){ number, type, type_name, value, (int)strlen(name) };
	return 0;
}

static int apply_span(const char *const *values, struct span_selector *span)
{
	return point_parse(values[0], &span->points[0]) ?: point_parse(values[1], &span->points[1]);
}

static int apply_pid(const char *value, struct args *args)
{
	__u64 pid = 0;

	args->pid_all = !strcmp(value, "all");
	if (!args->pid_all && (!value_number(value, 10, INT32_MAX, &pid) || !pid))
		return bad_value(KEY_PID, value, "one process id, or 'all'");
	args->pid = (pid_t)pid;
	return 0;
}

static int apply_choice(enum keyword_id id, const char *value, struct args *args)
{
	int index = choice_parse(keywords[id].word, keywords[id].choices, value);

	if (index < 0)
		return index;
	if (id == KEY_STAT)
		args->stat = index;
	else if (id == KEY_GROUP)
		args->view.group_owner = true;
	else
		args->exit_mode = index;
	return 0;
}

/* `serve` takes one method for its programs and one for its functions. */
static int apply_method(const char *value, struct args *args)
{
	const struct keyword *keyword = &keywords[KEY_METHOD];
	unsigned int offered = command_choices(&commands[args->command], keyword);
	unsigned int of_funcs = command_choices(&commands[CMD_UPROBE_PROFILE], keyword);
	const char *words[METHOD_END + 1] = {};
	enum method_id ids[METHOD_END];
	enum method_id *chosen;
	size_t count = 0;
	int index;

	for (enum method_id id = 0; id < METHOD_END; id++) {
		if (offered & BIT(id)) {
			ids[count] = id;
			words[count++] = keyword->choices[id];
		}
	}
	index = choice_parse(keyword->word, words, value);
	if (index <= 0)
		return index;
	chosen = of_funcs & BIT(ids[index]) ? &args->func_method : &args->method;
	if (*chosen != METHOD_AUTO)
		return log_err(-EUSAGE, "'method' is given twice; keep one");
	*chosen = ids[index];
	return 0;
}

static int apply_time(enum keyword_id id, const char *value, __u64 min_ns, __u64 *ns)
{
	if (value_time(value, NS_PER_S, ns) && *ns >= min_ns)
		return 0;
	return bad_value(id, value,
			 id == KEY_INTERVAL
				 ? "10ms or more, as in 1 (second), 0.5, 500ms or 2m"
				 : "a time above zero, as in 10 (seconds), 0.5, 500ms or 2m");
}

int keyword_apply(enum keyword_id id, const char *const *values, struct args *args)
{
	const char **const texts[KEY_COUNT] = {
		[KEY_LISTEN] = &args->listen,	    [KEY_DATA_IN] = &args->data_in,
		[KEY_CTX_IN] = &args->ctx_in,	    [KEY_SETUP] = &args->setup,
		[KEY_PROG_TYPE] = &args->prog_type,
	};
	bool *const flags[KEY_COUNT] = {
		[KEY_HIST] = &args->view.hist,
		[KEY_ZEROS] = &args->view.zeros,
		[KEY_RAW] = &args->view.raw,
		[KEY_BY_FUNC] = &args->view.places[PLACE_FUNC],
		[KEY_BY_LINE] = &args->view.places[PLACE_LINE],
		[KEY_SAME_VERDICTS] = &args->same_verdicts,
		[KEY_WARM] = &args->warm,
		[KEY_STACK] = &args->stack,
		[KEY_INSIDE] = &args->inside,
	};

	switch (id) {
	case KEY_ID ... KEY_OWNER:
		return apply_selector(id, values[0], args);
	case KEY_ALL:
		vec_push(&args->progs)->kind = SELECT_ALL;
		return 0;
	case KEY_FUNC:
		*vec_push(&args->subprogs) = values[0];
		return 0;
	case KEY_EXCEPT:
		/* As in a FUNC without a BINARY. */
		*vec_push(&args->excepts) = values[0] + (*values[0] == ':');
		return 0;
	case KEY_LIKE:
		return apply_like(values, args);
	case KEY_WITH:
		*vec_push(&args->with) = (struct with_file){ values[0], args->words.count };
		return 0;
	case KEY_OBJECT:
		*vec_push(&args->objects) = values[0];
		return 0;
	case KEY_SET:
		*vec_push(&args->settings) = values[0];
		return check_assignment(id, values[0], "NAME=VALUE, as in config.port=53");
	case KEY_MAP:
		*vec_push(&args->map_sizes) = values[0];
		return check_assignment(id, values[0], "NAME=ENTRIES, as in flows=65536");
	case KEY_CTX:
		*vec_push(&args->ctx_fields) = values[0];
		return check_assignment(id, values[0], "FIELD=VALUE, as in mark=1");
	case KEY_WITHIN:
		return func_selector_parse(values[0], &args->within);
	case KEY_SPAN:
		return apply_span(values, vec_push(&args->spans));
	case KEY_ARG:
		return apply_arg(id, values[0], &args->call_args);
	case KEY_PID:
		return apply_pid(values[0], args);
	case KEY_METHOD:
		return apply_method(values[0], args);
	case KEY_EXIT:
	case KEY_GROUP:
	case KEY_STAT:
		return apply_choice(id, values[0], args);
	case KEY_ABOVE:
		return apply_above(values[0], values[1], args);
	case KEY_EVERY:
		return read_count(id, values[0], EVERY_MAX, &args->every);
	case KEY_BUDGET:
		if (value_percent(values[0], &args->budget) && args->budget >= BUDGET_MIN &&
		    args->budget <= 1)
			return 0;
		return bad_value(id, values[0], "a percentage from 0.1% to 100%, as in 2%");
	case KEY_LIMIT:
		return read_count(id, values[0], UINT32_MAX, &args->view.limit);
	case KEY_THRESHOLD:
		args->has_threshold = value_percent(values[0], &args->threshold);
		return args->has_threshold ? 0 : bad_value(id, values[0], "a percentage, as in 5%");
	case KEY_DURATION:
		return apply_time(id, values[0], 1, &args->duration_ns);
	case KEY_INTERVAL:
		return apply_time(id, values[0], INTERVAL_MIN_NS, &args->interval_ns);
	case KEY_BY ... KEY_BY_LAST:
		args->view.by[id - KEY_BY] = true;
		return id == KEY_BY + BY_ARG ? apply_arg(id, values[0], &args->call_args) : 0;
	case KEY_SORT:
		return apply_sort(values[0], &args->view);
	default:
		if (flags[id])
			*flags[id] = true;
		if (texts[id])
			*texts[id] = values[0];
		return 0;
	}
}
_Static_assert((int)KEY_ALL == (int)SELECT_ALL, "selectors and their keywords share an order");
