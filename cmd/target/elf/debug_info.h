/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A binary's DWARF, which may be compressed, or split off into .dwo files or a .dwp file. */
#pragma once

#include "target/elf/image.h"

/* A compilation unit. Unless it is split, both are the same entry. */
struct debug_unit {
	Dwarf_Die skeleton; /* has its addresses, its line table and its files */
	Dwarf_Die tree; /* has its functions and types */
	bool lacks_tree; /* the file with that could not be read, and `tree` is the skeleton */
};

/*
 * These warn, once for each image, of debug information that exists and cannot be read. `loss` says
 * what the caller then has to do without.
 */
Dwarf *debug_info_open(struct image *image, const char *loss);
struct debug_unit debug_info_unit(struct image *image, Dwarf_Die *skeleton, const char *loss);
/* False if no unit has code at that address. */
bool debug_info_unit_at(struct image *image, __u64 address, const char *loss,
			struct debug_unit *unit);
/* The file that should hold it: the debug file if there is one, or else the binary. */
Elf *debug_info_elf(struct image *image);
