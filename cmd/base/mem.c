// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/mem.h"

#include <string.h>

void mem_exhausted(void)
{
	log_set_level(LOG_NORMAL);
	log_error("out of memory; raise the limit (ulimit -v) or name fewer targets");
	exit(EXIT_FAILURE);
}

void *xcheck(void *ptr)
{
	if (!ptr)
		mem_exhausted();
	return ptr;
}

void *xcalloc(size_t count, size_t size)
{
	return xcheck(calloc(count ?: 1, size ?: 1));
}

void *xrealloc(void *ptr, size_t count, size_t size)
{
	return xcheck(reallocarray(ptr, count ?: 1, size ?: 1));
}

void *xmemdup(const void *ptr, size_t size)
{
	void *copy = xcalloc(1, size);

	return size ? memcpy(copy, ptr, size) : copy;
}

char *xstrdup(const char *text)
{
	return text ? xcheck(strdup(text)) : NULL;
}

char *xvasprintf(const char *format, va_list list)
{
	char *text;

	if (vasprintf(&text, format, list) < 0)
		mem_exhausted();
	return text;
}

char *xasprintf(const char *format, ...)
{
	va_list list;
	char *text;

	va_start(list, format);
	text = xvasprintf(format, list);
	va_end(list);
	return text;
}
