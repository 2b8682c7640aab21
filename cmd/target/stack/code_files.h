/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The files that stacks run through, and what each says about an address. Nothing is logged. */
#pragma once

#include "target/elf/lines.h"
#include "target/elf/unwind_rules.h"
#include "target/stack/spaces.h"

/* What is known about one instruction. */
struct code_place {
	const struct binary *binary; /* NULL if it could not be opened */
	__u64 offset; /* in its file */
	struct stack_frames frames; /* at least one, and the last is no inlined function */
	__u64 into_function; /* how many bytes */
	__u64 function; /* the file offset of the function that it belongs to, or 0 */
	bool has_rules;
	struct unwind_rules rules;
};

struct code_files {
	VEC(struct code_file *) files;
	VEC(struct code_file *) added; /* some of those */
	struct names names; /* of all frames */
	bool skips_lines; /* and inlined functions, since reading DWARF can take seconds */
	bool only_self; /* no unwind table is read, and no file that was not added */
};

/* Reads a file before any stack needs it. The places in it then have this very `binary`. */
void code_files_add(struct code_files *files, struct binary *binary, pid_t pid);
/* What `function` is for the place at that offset in such a file. */
__u64 code_files_function_at(const struct code_files *files, const struct binary *binary,
			     __u64 offset);
/* Whether the process has mapped a file that was added so. */
bool code_files_has_added(const struct code_files *files, const struct space *space);
/* Whether one of those has been written to, or its path now names another file. */
bool code_files_added_changed(const struct code_files *files);

/* `pid` had the file mapped. The result lasts until the next call, and its names as long as
 * `files`. */
const struct code_place *code_files_look_up(struct code_files *files,
					    const struct mapped_file *mapped, pid_t pid,
					    __u64 address);
/* Closes the files that somebody waits to write to. Call it often. */
void code_files_let_writers_in(struct code_files *files);
void code_files_clear(struct code_files *files);
