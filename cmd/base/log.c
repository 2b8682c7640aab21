// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

#define LINE_MAX_BYTES 2048

static struct {
	enum log_level level;
	bool status_shown;
	char last_error[LINE_MAX_BYTES];
} state = { .level = LOG_NORMAL };

enum log_level log_set_level(enum log_level level)
{
	enum log_level old = state.level;

	state.level = level;
	return old;
}

bool log_is_verbose(void)
{
	return state.level == LOG_VERBOSE;
}

const char *log_last_error(void)
{
	return state.last_error;
}

void log_status_clear(void)
{
	if (state.status_shown)
		fputs("\r\033[K", stderr);
	state.status_shown = false;
}

/* Allocates nothing, so that it can report a lack of memory, and keeps errno. */
static void emit(enum log_level level, const char *prefix, const char *line)
{
	int saved = errno;

	if (state.level < level)
		return;
	log_status_clear();
	fputs(prefix, stderr);
	text_put(stderr, line);
	fputc('\n', stderr);
	errno = saved;
}

#define FORMAT_INTO(line, format)                            \
	do {                                                 \
		va_list list;                                \
		va_start(list, format);                      \
		vsnprintf(line, sizeof(line), format, list); \
		va_end(list);                                \
	} while (0)

void log_error(const char *format, ...)
{
	char line[LINE_MAX_BYTES];

	/* An argument may be log_last_error() itself. */
	FORMAT_INTO(line, format);
	snprintf(state.last_error, sizeof(state.last_error), "%s", line);
	emit(LOG_NORMAL, "bpfprof: error: ", line);
}

void log_warn(const char *format, ...)
{
	char line[LINE_MAX_BYTES];

	FORMAT_INTO(line, format);
	emit(LOG_NORMAL, "bpfprof: ", line);
}

void log_debug(const char *format, ...)
{
	char line[LINE_MAX_BYTES];

	if (!log_is_verbose())
		return;
	FORMAT_INTO(line, format);
	emit(LOG_VERBOSE, "bpfprof: debug: ", line);
}

void log_status(const char *format, ...)
{
	char line[256];
	struct winsize size;

	if (state.level == LOG_SILENT || ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
		return;
	FORMAT_INTO(line, format);
	if (size.ws_col && size.ws_col <= sizeof(line))
		line[size.ws_col - 1] = '\0';
	fputs("\r\033[K", stderr);
	text_put(stderr, line);
	fflush(stderr);
	state.status_shown = true;
}
