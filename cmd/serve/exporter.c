// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "serve/exporter.h"

#include <dirent.h>
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/discovery.h"
#include "format/prometheus.h"
#include "format/report_rows.h"

#define MAX_LABEL_SETS 2048

void exporter_init(struct exporter *exporter, struct engine *engine)
{
	*exporter = (struct exporter){
		.engine = engine,
		.registry = { .limit = MAX_LABEL_SETS, .by_owner = engine->args->view.group_owner },
		.started_ns = clock_read_ns(CLOCK_REALTIME),
	};
}

void exporter_clear(struct exporter *exporter)
{
	registry_clear(&exporter->registry);
	free(take_ptr(exporter->failure));
}

/* Every read goes through here, or the registry would miss what lay between two of them. */
static int collect(struct exporter *exporter)
{
	AUTO(report_freep) struct report *report = NULL;
	int err = engine_read(exporter->engine);

	if (err)
		return err;
	report = engine_report(exporter->engine, &(struct view){ .hist = true }, false);
	registry_add(&exporter->registry, report, clock_now_ns());
	return 0;
}

int exporter_update(struct exporter *exporter)
{
	enum log_level level = log_set_level(LOG_SILENT);
	int err;

	if (!exporter->failure)
		log_set_level(level);
	err = exporter->engine->config.follows ? discovery_update(exporter->engine) : 0;
	err = collect(exporter) ?: err;
	log_set_level(level);
	if (exporter->failure && !err)
		log_warn("measuring works again");
	free(exporter->failure);
	exporter->failure = err ? xstrdup(log_last_error()) : NULL;
	exporter->failures += err != 0;
	return err;
}

int exporter_report(struct exporter *exporter, const struct view *view, struct report **report)
{
	int err = collect(exporter);

	if (!err)
		*report = engine_report(exporter->engine, view, true);
	return err;
}

static void put_process(const struct exporter *exporter, FILE *out)
{
	char resident[32];
	AUTO(closedirp) DIR *fds = NULL;
	int count = -3; /* ".", ".." and the directory's own */

	prometheus_put_single(out, "process_cpu_seconds_total", "counter",
			      "User and system CPU time of the exporter.", NULL,
			      (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S);
	prometheus_put_single(out, "process_start_time_seconds", "gauge",
			      "When the exporter began to count, since the Unix epoch.", NULL,
			      (double)exporter->started_ns / NS_PER_S);
	if (!file_read_field(resident, sizeof(resident), "/proc/self/status", "VmRSS"))
		prometheus_put_single(out, "process_resident_memory_bytes", "gauge",
				      "Resident memory of the exporter.", NULL,
				      1024 * strtod(resident, NULL));
	fds = opendir("/proc/self/fd");
	while (fds && readdir(fds))
		count++;
	if (fds)
		prometheus_put_single(out, "process_open_fds", "gauge",
				      "Open file descriptors of the exporter.", NULL, count);
}

static void put_self(const struct exporter *exporter, FILE *out)
{
	AUTO_FREE char *labels = NULL;

	labels_append(&labels, "version", BPFPROF_VERSION);
	labels_append(&labels, "kernel", exporter->engine->machine.kernel);
	labels_append(&labels, "arch", exporter->engine->machine.arch);
	prometheus_put_single(out, "bpfprof_build_info", "gauge",
			      "The exporter's version, and the kernel that it runs on.", labels, 1);
	prometheus_put_single(out, "bpfprof_programs", "gauge", "BPF programs that are followed.",
			      NULL, (double)exporter->engine->targets.count);
	prometheus_put_single(
		out, "bpfprof_skipped_programs", "gauge",
		"BPF programs that match and are not followed, as there are too many.", NULL,
		(double)discovery_skipped(exporter->engine));
	prometheus_put_single(out, "bpfprof_update_failures_total", "counter",
			      "Rounds in which the programs could not be listed or read.", NULL,
			      (double)exporter->failures);
	put_process(exporter, out);
}

static int write_metrics(void *context, FILE *out)
{
	struct exporter *exporter = context;
	AUTO(report_freep) struct report *present = NULL;
	AUTO(report_freep) struct report *owners = NULL;
	struct view view = {};
	int err;

	memcpy(view.by, exporter->engine->args->view.by, sizeof(view.by));
	err = exporter_report(exporter, &view, &present);
	if (err)
		return err;
	prometheus_put(out, &exporter->registry, present);
	if (exporter->registry.by_owner) {
		owners = report_by_owner(present, &(struct view){ .zeros = true });
		prometheus_put_owners(out, owners);
	}
	prometheus_put_budget(out, &present->budget);
	put_self(exporter, out);
	registry_expire(&exporter->registry, present, clock_now_ns());
	return 0;
}

static int write_results(void *context, FILE *out)
{
	struct exporter *exporter = context;
	AUTO(report_freep) struct report *report = NULL;
	struct printer printer = { .output = &(struct output){ .file = out },
				   .pretty = exporter->engine->args->pretty };
	int err = exporter_report(exporter, &exporter->engine->args->view, &report);

	if (!err)
		format_json.write(&printer, &report_rows, report);
	return err;
}

static int write_health(void *context, FILE *out)
{
	const struct exporter *exporter = context;
	enum log_level level;

	if (!exporter->failure) {
		fputs("ok\n", out);
		return 0;
	}
	level = log_set_level(LOG_SILENT);
	log_error("%s", exporter->failure);
	log_set_level(level);
	return -EIO;
}

static int write_index(void *context __attribute__((unused)), FILE *out)
{
	fputs("bpfprof " BPFPROF_VERSION "\n\n"
	      "/metrics  for Prometheus\n"
	      "/results  the rows, as JSON\n"
	      "/healthz  whether measuring works\n",
	      out);
	return 0;
}

const struct page exporter_pages[] = {
	{ "/metrics", "text/plain; version=0.0.4; charset=utf-8", write_metrics },
	{ "/results", "application/json", write_results },
	{ "/healthz", NULL, write_health },
	{ "/", NULL, write_index },
	{},
};
