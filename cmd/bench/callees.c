// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A tail callee expects the state that its caller has prepared, so a run of it alone is one that no
 * hook would cause. `setup` may be what fills the program arrays, so only a load shows the callees.
 */
#include "bench/callees.h"

#include <errno.h>

#include "bench/loaded.h"
#include "target/prog/chain.h"

/* 0 unless the entry's program is among those of `loaded`. */
static __u32 id_in(const struct object *loaded, const struct object *wanted)
{
	struct bpf_program *program =
		wanted->file ? bpf_object__find_program_by_name(loaded->bpf, wanted->target->name)
			     : NULL;
	struct bpf_prog_info info;

	if (!program || bpf_program__fd(program) < 0 ||
	    prog_read_info(bpf_program__fd(program), &info))
		return 0;
	return info.id;
}

static bool reaches(const struct prog_chain *chain, __u32 from, __u32 to)
{
	AUTO(prog_ids_clear) struct prog_ids callers = {};

	prog_chain_callers(chain, to, &callers);
	return prog_ids_have(&callers, from);
}

/* Where programs reach each other, any of them may be the entry, so all are measured. */
static void mark_callees(struct suite *suite, size_t side, const struct object *loaded, bool *known)
{
	AUTO(prog_scan_freep) struct prog_scan *scan = prog_scan_new();
	AUTO(prog_chain_freep) struct prog_chain *chain = prog_chain_new(scan);
	struct suite_entry *entries = suite->entries.items;
	AUTO_FREE __u32 *ids = xcalloc(suite->entries.count, sizeof(*ids));

	for (size_t i = 0; i < suite->entries.count; i++)
		ids[i] = id_in(loaded, &entries[i].objects[side]);
	for (size_t i = 0; i < suite->entries.count; i++) {
		known[i] |= ids[i] != 0;
		for (size_t j = 0; ids[i] && j < suite->entries.count; j++) {
			if (!ids[j] || !reaches(chain, ids[j], ids[i]) ||
			    reaches(chain, ids[i], ids[j]))
				continue;
			entries[i].is_callee[side] = true;
			notes_add(&entries[j].objects[side].target->notes, NOTE_INCLUDES_TAIL_CALLS,
				  "its runs include its tail callees, which are not run alone");
		}
	}
}

/* One load has all the programs of a type. Why it fails is said when they are measured. */
static int find_in_file(struct suite *suite, size_t side)
{
	AUTO_FREE bool *known = xcalloc(suite->entries.count, sizeof(*known));

	for (size_t i = 0; i < suite->entries.count; i++) {
		const struct object *like = &suite->entries.items[i].objects[side];
		AUTO(object_clear) struct object object = object_like(like);
		AUTO(loaded_clear) struct loaded_prog prog = LOADED_INIT;
		enum log_level level;
		int err;

		if (known[i] || !like->runnable || !object_has_tail_calls(like))
			continue;
		level = log_set_level(log_is_verbose() ? LOG_VERBOSE : LOG_SILENT);
		err = object_file_check_kfuncs(like->file)
			      ?: loaded_open(&prog, &object, suite->config.setup, true);
		log_set_level(level);
		if (err == -EINTR)
			return log_err(err, "a signal came before anything was measured");
		if (err)
			break;
		mark_callees(suite, side, &object, known);
	}
	return 0;
}

int suite_find_callees(struct suite *suite)
{
	int err = 0;

	for (size_t side = 0; !err && side < suite->file_count; side++)
		err = find_in_file(suite, side);
	return err;
}
