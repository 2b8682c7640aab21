// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"

int file_read_line(char *line, size_t size, const char *format, ...)
{
	AUTO(fclosep) FILE *file = NULL;
	AUTO_FREE char *path = NULL;
	va_list list;

	va_start(list, format);
	path = xvasprintf(format, list);
	va_end(list);
	file = fopen(path, "re");
	if (!file)
		return -errno ?: -EIO;
	if (!fgets(line, (int)size, file))
		return -ENODATA;
	line[strcspn(line, "\n")] = '\0';
	return 0;
}

int file_read_field(char *value, size_t size, const char *path, const char *key)
{
	AUTO(fclosep) FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	if (!file)
		return -errno ?: -EIO;
	while (getline(&line, &room, file) > 0) {
		const char *rest;

		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		rest = line + strlen(key);
		rest += strspn(rest, " \t");
		if (*rest++ != ':')
			continue;
		rest += strspn(rest, " \t");
		snprintf(value, size, "%.*s", (int)strcspn(rest, "\n"), rest);
		return 0;
	}
	return -ENODATA;
}

__u64 file_stamp(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return 0;
	return ((31 * status.st_ino + status.st_size) * 31 + status.st_ctim.tv_sec) * 1000000007 +
	       status.st_ctim.tv_nsec;
}
