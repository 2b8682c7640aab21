// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `version`. */
#include <bpf/libbpf.h>

#include "commands.h"
#include "format/json.h"

static const char *const optional_parts[] = {
#ifdef HAVE_NCURSES
	"ncurses",
#endif
#ifdef HAVE_LIBEVENT
	"libevent",
#endif
#ifdef HAVE_LIBPCAP
	"libpcap",
#endif
	NULL,
};

int cmd_version(const struct args *args, struct output *output)
{
	AUTO_FREE char *libbpf = xasprintf("%u.%u", libbpf_major_version(), libbpf_minor_version());
	AUTO_JSON struct json_object *object = jv_object();
	struct json_object *features;

	if (args->format != FORMAT_JSON) {
		fprintf(output->file, "bpfprof %s\nbuilt with libbpf %s", BPFPROF_VERSION, libbpf);
		for (const char *const *part = optional_parts; *part; part++)
			fprintf(output->file, ", %s", *part);
		fputc('\n', output->file);
		return STATUS_OK;
	}
	jv_set(object, "version", jv_text(BPFPROF_VERSION));
	jv_set(object, "libbpf_version", jv_text(libbpf));
	features = jv_set(object, "features", jv_array());
	for (const char *const *part = optional_parts; *part; part++)
		jv_append(features, jv_text(*part));
	jv_print(output->file, object, args->pretty);
	return STATUS_OK;
}
