/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Allocation and scope cleanup. The x functions end the program with a message when memory runs
 * out: every probe hangs on a descriptor, so exiting leaves nothing in the kernel.
 */
#pragma once

#include <dirent.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#define NONNULL_RESULT __attribute__((returns_nonnull))

#define AUTO(cleanup_fn) __attribute__((cleanup(cleanup_fn)))
#define AUTO_FREE AUTO(mem_freep)
#define AUTO_CLOSE AUTO(fd_close)

/* Defines `free_fn##p`, for AUTO() on a pointer that may be NULL. */
#define DEFINE_CLEANUP(type, free_fn)                                    \
	static inline __attribute__((unused)) void free_fn##p(type *ptr) \
	{                                                                \
		if (*ptr)                                                \
			free_fn(*ptr);                                   \
	}

#define take_ptr(ptr)                      \
	({                                 \
		__auto_type taken = (ptr); \
		(ptr) = NULL;              \
		taken;                     \
	})
#define take_fd(fd)               \
	({                        \
		int taken = (fd); \
		(fd) = -1;        \
		taken;            \
	})

static inline void mem_freep(void *ptr)
{
	free(*(void **)ptr);
}

static inline void fd_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

/* libiberty exports these names too, some with other parameters. */
#define xcalloc mem_xcalloc
#define xrealloc mem_xrealloc
#define xmemdup mem_xmemdup
#define xstrdup mem_xstrdup
#define xasprintf mem_xasprintf
#define xvasprintf mem_xvasprintf

_Noreturn void mem_exhausted(void);
/* Passes on the result of a library's allocation. */
void *xcheck(void *ptr) NONNULL_RESULT;
void *xcalloc(size_t count, size_t size) NONNULL_RESULT;
void *xrealloc(void *ptr, size_t count, size_t size) NONNULL_RESULT;
void *xmemdup(const void *ptr, size_t size) NONNULL_RESULT;
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) PRINTF(1, 2) NONNULL_RESULT;
char *xvasprintf(const char *format, va_list list) PRINTF(1, 0) NONNULL_RESULT;
