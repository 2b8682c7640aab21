// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/object_log.h"

#include <errno.h>
#include <string.h>

#include "base/mem.h"

/* Before Linux 6.4, a log that does not fit loses its end. Untouched pages cost nothing. */
#define VERIFIER_LOG_BYTES (64U << 20)
#define LINES_SHOWN 15
#define REJECTED "libbpf: prog '%s': BPF program load failed"

/* libbpf gives its callback no context. */
static struct {
	libbpf_print_fn_t next;
	bool active;
	char warning[256];
	char rejected[256];
} kept;

static int PRINTF(2, 0)
	keep_warning(enum libbpf_print_level level, const char *format, va_list list)
{
	/* Its hint about ulimit -l is wrong on every supported kernel, and a retry is no cause. */
	if (level == LIBBPF_WARN && !*kept.warning && !strstr(format, "ulimit") &&
	    !strstr(format, "Retrying without BTF")) {
		va_list copy;

		va_copy(copy, list);
		vsnprintf(kept.warning, sizeof(kept.warning), format, copy);
		va_end(copy);
		kept.warning[strcspn(kept.warning, "\n")] = '\0';
	}
	if (!strncmp(format, REJECTED, strlen(REJECTED))) {
		va_list copy;

		va_copy(copy, list);
		snprintf(kept.rejected, sizeof(kept.rejected), "%s", va_arg(copy, const char *));
		va_end(copy);
	}
	return kept.next ? kept.next(level, format, list) : 0;
}

void object_log_begin(struct object_log *log)
{
	*log = (struct object_log){};
	*kept.warning = *kept.rejected = '\0';
	kept.next = libbpf_set_print(keep_warning);
	kept.active = true;
}

void object_log_verifier(struct object_log *log, struct bpf_object *bpf)
{
	struct bpf_program *program;

	log->verifier = log->verifier ?: xcalloc(VERIFIER_LOG_BYTES, 1);
	bpf_object__for_each_program(program, bpf)
		bpf_program__set_log_buf(program, log->verifier, VERIFIER_LOG_BYTES);
}

const char *object_log_reason(int error)
{
	static const char prefix[] = "libbpf: ";

	if (!*kept.warning)
		return strerror(error);
	return kept.warning + (strncmp(kept.warning, prefix, strlen(prefix)) ? 0 : strlen(prefix));
}

const char *object_log_rejected(void)
{
	return *kept.rejected ? kept.rejected : NULL;
}

/* Cuts the last line off `text`, and returns it. NULL when none is left. */
static const char *take_last_line(char *text, size_t *length)
{
	while (*length && text[*length - 1] == '\n')
		--*length;
	if (!*length)
		return NULL;
	text[*length] = '\0';
	while (*length && text[*length - 1] != '\n')
		--*length;
	return text + *length;
}

int object_log_failure(struct object_log *log, const char *path, int err)
{
	size_t length = strnlen(log->verifier, VERIFIER_LOG_BYTES - 1);
	const char *lines[LINES_SHOWN];
	size_t count = 0;

	while (count < LINES_SHOWN && (lines[count] = take_last_line(log->verifier, &length))) {
		/* The statistics at the end say nothing about the cause. */
		if (count || strncmp(lines[count], "processed ", strlen("processed ")) != 0)
			count++;
	}
	if (!count)
		return log_err(err, "cannot load %s: %s; %s", path, object_log_reason(-err),
			       err == -EPERM ? "this machine's security policy may refuse it"
					     : "--debug shows more");
	for (size_t i = count; i--;)
		log_warn("verifier: %s", lines[i]);
	return log_err(err, "the verifier rejects %s in %s: %s",
		       object_log_rejected() ?: "a program", path,
		       err == -ENOSPC ? "its log is too long to show the cause" : lines[0]);
}

void object_log_end(struct object_log *log)
{
	if (kept.active)
		libbpf_set_print(kept.next);
	kept.active = false;
	free(take_ptr(log->verifier));
}
