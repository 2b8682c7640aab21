// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/ksyms.h"

#include <errno.h>

#include "base/file.h"

/* The list has no sizes. An address this far past a symbol is in code that has none. */
#define FUNCTION_MAX_BYTES (256UL << 10)

/* Of the names for one address, the one with the fewest leading underscores comes last. */
static int compare_symbols(const void *a, const void *b)
{
	const struct ksym *left = a;
	const struct ksym *right = b;

	return COMPARE(left->address, right->address)
		       ?: COMPARE(strspn(right->name, "_"), strspn(left->name, "_"))
				  ?: strcmp(right->name, left->name);
}

static void add_line(struct ksyms *ksyms, char *line)
{
	char *rest;
	__u64 address = strtoull(line, &rest, 16);

	if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
		return;
	rest += 3;
	rest[strcspn(rest, " \t\r\n")] = '\0';
	/* Padding before a function, and arm64's marks of code and data, are no functions. */
	if (*rest && *rest != '$' && strncmp(rest, "__pfx_", strlen("__pfx_")) != 0)
		*vec_push(ksyms) = (struct ksym){ .address = address, .name = xstrdup(rest) };
}

int ksyms_read(const char *path, struct ksyms *ksyms)
{
	AUTO(fclosep) FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	if (!file)
		return -errno;
	while (getline(&line, &room, file) > 0)
		add_line(ksyms, line);
	vec_sort(ksyms, compare_symbols);
	return ferror(file) ? -EIO : 0;
}

char *ksyms_explain(const char *path)
{
	char line[256];

	if (!file_read_line(line, sizeof(line), "%s", path))
		return xasprintf(
			"%s hides the kernel's addresses; grant CAP_SYSLOG, and set kernel.kptr_restrict to 1",
			path);
	return xasprintf(
		"%s is empty or unreadable; unmask it in the sandbox, as by leaving out systemd's ProtectKernelTunables",
		path);
}

const struct ksym *ksyms_at(const struct ksyms *ksyms, __u64 address)
{
	size_t low = vec_lower_bound(symbol, ksyms, symbol->address <= address);

	if (!low || address - ksyms->items[low - 1].address > FUNCTION_MAX_BYTES)
		return NULL;
	return &ksyms->items[low - 1];
}

const char *ksyms_find(const struct ksyms *ksyms, __u64 address)
{
	const struct ksym *symbol = ksyms_at(ksyms, address);

	return symbol ? symbol->name : NULL;
}

__u64 ksyms_end(const struct ksyms *ksyms, const struct ksym *symbol)
{
	const struct ksym *next = symbol;

	while (next < ksyms->items + ksyms->count - 1 && next->address == symbol->address)
		next++;
	return next->address;
}

void ksyms_clear(struct ksyms *ksyms)
{
	vec_for(symbol, ksyms)
		free(symbol->name);
	vec_free(ksyms);
}
