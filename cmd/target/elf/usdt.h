/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The USDT probes that a file declares in its .note.stapsdt section. */
#pragma once

#include "target/elf/image.h"

/* One place of a probe, which may have several. The strings last as long as the image. */
struct usdt_note {
	const char *provider;
	const char *name;
	const char *operands;
	__u64 address;
	__u64 semaphore; /* the address of the count that tells the program it is traced; or 0 */
};

/* By provider, name and address. */
struct usdt_notes {
	struct usdt_note *items;
	size_t count;
	size_t room;
};

/* Leaves out the notes that are damaged, or that name no code. */
void usdt_read(const struct image *image, struct usdt_notes *notes);
void usdt_notes_clear(struct usdt_notes *notes);
/* The file offset of the semaphore, or 0 if it is no writable and aligned part of the file. */
__u64 usdt_semaphore_offset(const struct image *image, const struct usdt_note *note);
/*
 * The note's operands, with the address in place of each symbol that names one variable. `source`
 * is the file that has the probe, which tells static variables of one name apart; or NULL.
 */
char *usdt_resolve_symbols(const struct image *image, const struct usdt_note *note,
			   const char *source);
