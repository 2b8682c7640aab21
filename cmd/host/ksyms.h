/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The names of the kernel's functions. */
#pragma once

#include <linux/types.h>

#include "base/vec.h"

#define KSYMS_PATH "/proc/kallsyms"

struct ksym {
	__u64 address;
	char *name;
};

/* All zeroes knows no names. */
struct ksyms {
	struct ksym *items; /* ascending */
	size_t count;
	size_t room;
};

/* Lines that name no function, or hide its address, are left out. Nothing is logged. */
int ksyms_read(const char *path, struct ksyms *ksyms);
/* Why the file gave no symbols, with the remedy. The caller frees it. */
char *ksyms_explain(const char *path);
/* The function that holds the address, or NULL. */
const struct ksym *ksyms_at(const struct ksyms *ksyms, __u64 address);
/* The same pointer for every address in one function, or NULL. */
const char *ksyms_find(const struct ksyms *ksyms, __u64 address);
/* Where the next function begins. */
__u64 ksyms_end(const struct ksyms *ksyms, const struct ksym *symbol);
void ksyms_clear(struct ksyms *ksyms);
