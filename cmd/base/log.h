/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Messages on stderr, one line each. Control characters in them are escaped. */
#pragma once

#include <stdbool.h>

#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* Returned, negated, in place of an errno when the command line is at fault. */
#define EUSAGE 4000

enum log_level {
	LOG_SILENT, /* for a screen that owns the terminal; log_last_error() still works */
	LOG_NORMAL,
	LOG_VERBOSE,
};

/* Returns the level that was in force. */
enum log_level log_set_level(enum log_level level);
bool log_is_verbose(void);

/* Says why the command fails, with the remedy. Yields `err`, a negative errno. */
#define log_err(err, ...)                     \
	({                                    \
		int log_code = (err);         \
		log_error(__VA_ARGS__);       \
		log_code < 0 ? log_code : -1; \
	})
void log_error(const char *format, ...) PRINTF(1, 2);
void log_warn(const char *format, ...) PRINTF(1, 2);
void log_debug(const char *format, ...) PRINTF(1, 2);

/* The text of the latest error, or "". */
const char *log_last_error(void);

/* A line that the next one overwrites. Nothing is shown unless stderr is a terminal. */
void log_status(const char *format, ...) PRINTF(1, 2);
void log_status_clear(void);
