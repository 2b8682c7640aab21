// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `selftest`: whether this machine's methods and counters give right figures. */
#include "commands.h"
#include "format/common_fields.h"
#include "format/format.h"
#include "format/table.h"
#include "format/text/notes.h"
#include "host/caps.h"
#include "selftest/checks.h"

static const char *const verdicts[] = {
	[CHECK_OK] = "ok",
	[CHECK_WRONG] = "wrong",
	[CHECK_NOISY] = "noisy",
	[CHECK_UNAVAILABLE] = "unavailable",
};

static struct json_object *verdict_to_json(const void *verdict)
{
	return jv_text(verdicts[*(const enum check_verdict *)verdict]);
}

static const struct field fields[] = {
	{ .members = schema_fields },
	{ "method", AT(check, method) },
	{ "metric", AT(check, metric) },
	{ "unit", AT(check, unit) },
	{ "expected", AT(check, expected) },
	{ "measured", AT(check, measured) },
	{ "tolerance", AT(check, tolerance) },
	{ "probe_cost", AT(check, overhead) },
	{ "verdict", AT(check, verdict), .to_json = verdict_to_json },
	{ "reason", AT(check, reason) },
	{ "counters_alone", AT(check, counters_alone) },
	{},
};

static void list_rows(const void *checks, const struct row_writer *writer)
{
	vec_for(check, &((const struct checks *)checks)->list)
		row_put(writer, check);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct checks *checks = result;
	struct output *output = printer->output;
	struct note_list reasons = { .names_shown = 4 };
	struct table table = {};

	table_heading(&table, "method|metric|>true cost|>measured|>probe cost|verdict");
	vec_for(check, &checks->list) {
		AUTO_FREE char *name = xasprintf("%s %s%s", check->method, check->metric,
						 check->counters_alone ? " (no clock)" : "");

		table_end_line(&table);
		table_left(&table, "%s", check->method);
		table_left(&table, "%s%s%s", check->metric,
			   strcmp(check->unit, "ns") ? "" : " (ns)",
			   check->counters_alone ? " (no clock)" : "");
		table_real(&table, output, check->expected, 1);
		table_real(&table, output, check->measured, 1);
		table_real(&table, output, check->overhead, 1);
		table_left(&table, "%s", verdicts[check->verdict]);
		if (check->reason)
			note_list_add(&reasons, check, name, NULL, NULL, "%s", check->reason);
	}
	table_print(&table, output);
	fputs(reasons.lines.count ? "\n" : "", output->file);
	note_list_print(&reasons, checks->list.count, output->file);
}

const struct row_kind selftest_rows = { fields, list_rows, .write_text = write_text };

int cmd_selftest(const struct args *args, struct output *output)
{
	AUTO(checks_clear) struct checks checks = {};
	size_t wrong = 0;
	int err = caps_require(NEED_SYS_ADMIN, "the self-test");

	if (err)
		return err;
	checks_run(&checks);
	vec_for(check, &checks.list)
		wrong += check->verdict == CHECK_WRONG;
	err = printer_put_once(args, output, &selftest_rows, &checks);
	if (err || !wrong)
		return err;
	log_warn(
		"%zu of the figures %s wrong or missing, so do not rely on those methods and metrics here",
		wrong, wrong > 1 ? "are" : "is");
	return STATUS_FAILED;
}
