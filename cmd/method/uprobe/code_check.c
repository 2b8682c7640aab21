// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/code_check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/semaphores.h"
#include "target/func/overlay.h"
#include "target/func/process_code.h"

/* A hook is at least a jump with a 32-bit offset, or one arm64 instruction. */
#define HOOK_SIZE (BREAKPOINT_SIZE == 1 ? 5 : BREAKPOINT_SIZE)

/* Why a function's probe is not in a process. */
struct absence {
	pid_t pid;
	const char *why; /* follows "process PID" */
};

struct code_check {
	struct uprobes *uprobes;
	__u64 due_ns;
	struct absence *absences; /* by function */
	struct notes gaps;
	bool *was_seen; /* by function: a probe of it was in some process */
	bool is_hidden; /* the memory of `pid` cannot be read */
	char *other_tracer; /* where it has a breakpoint, or NULL */
};

static void note_other_tracer(struct code_check *check, const char *path, __u64 offset)
{
	if (!check->other_tracer)
		check->other_tracer = xasprintf("%s at offset %#llx", path, offset);
}

static bool is_own_point(const struct uprobes *uprobes, const struct point_range *range,
			 __u64 offset)
{
	const __u64 *offsets = uprobes->layout.offsets.items + range->first;
	size_t i = lower_bound(n, range->count, offsets[n] < offset);

	return i < range->count && offsets[i] == offset;
}

/* `own` has the points that are ours in that file, or is NULL. */
static void find_other_breakpoints(struct code_check *check, const struct binary *binary,
				   const struct code_copies *copies, const struct point_range *own)
{
	vec_for(copy, copies) {
		vec_for(change, &copy->changes) {
			/* The operand of a patched instruction can look like a breakpoint. */
			const struct code_change *before =
				code_copy_change_at(copy, change->offset - 1, 1);

			if (change->is_breakpoint && (!before || before->is_breakpoint) &&
			    !(own && is_own_point(check->uprobes, own, change->offset)))
				note_other_tracer(check, binary->path, change->offset);
		}
	}
}

static bool is_among(const struct mapping *mapping, const struct point_ranges *ranges)
{
	vec_for(range, ranges) {
		if (mapping_is_of(mapping, range->binary))
			return true;
	}
	return false;
}

/* A callee can be in any file. */
static void search_other_files(struct code_check *check, const struct process_code *code)
{
	vec_for(mapping, &code->mappings) {
		AUTO(code_copies_clear) struct code_copies copies = {};
		AUTO(binary_releasep) struct binary *binary = NULL;
		AUTO_FREE bool *is_private = NULL;

		if (check->other_tracer || !mapping->is_executable || !mapping->inode ||
		    is_among(mapping, &check->uprobes->ranges) ||
		    is_among(mapping, &check->uprobes->calibration_ranges))
			continue;
		is_private = mapping_private_pages(mapping);
		if (!is_private ||
		    !memchr(is_private, true, (mapping->end - mapping->start) / getpagesize()) ||
		    mapping_open(mapping, &binary))
			continue;
		process_code_compare(code, mapping, binary, &copies);
		find_other_breakpoints(check, binary, &copies, NULL);
	}
}

static bool is_patched(const struct code_copies *copies, __u64 offset, __u64 size)
{
	vec_for(copy, copies) {
		for (__u64 at = offset; at < offset + size; at += BREAKPOINT_SIZE) {
			const struct code_change *change = code_copy_change_at(copy, at, 1);

			if (change && !change->is_breakpoint)
				return true;
		}
	}
	return false;
}

/* The kernel may have turned another tracer's USDT probe into a call, and copes with that. */
static bool is_hooked(const struct probed_func *func, const struct binary *binary,
		      const struct code_copies *copies)
{
	const struct func_plan *plan = func->plan;
	__u64 start = func->target->offset;
	bool found = false;

	vec_for(point, &plan->points)
		found |= point->binary == binary && !point->is_usdt &&
			 is_patched(copies, point->offset, BREAKPOINT_SIZE);
	if (plan->points.count || plan->binary != binary)
		return found;
	vec_for(site, &plan->sites)
		found |= is_patched(copies, site->offset, BREAKPOINT_SIZE);
	return found || is_patched(copies, start,
				   MIN(plan->entry - start + HOOK_SIZE, plan->size ?: UINT64_MAX));
}

/* The kernel would run the file's instruction in place of the hook's, and go on in its middle. */
static void leave_out_hooked(struct code_check *check, const struct binary *binary, pid_t pid)
{
	AUTO(process_code_clear) struct process_code code = { .mem_fd = -1 };
	AUTO(code_copies_clear) struct code_copies copies = {};

	if (!process_code_open(&code, pid, O_RDONLY))
		process_code_find(&code, binary, &copies);
	find_other_breakpoints(check, binary, &copies, NULL);
	for (size_t i = 0; copies.count && i < check->uprobes->target_count; i++) {
		struct probed_func *func = &check->uprobes->funcs[i];

		if (func->pairing != PAIR_LEFT_OUT && is_hooked(func, binary, &copies))
			probed_func_leave_out(
				func,
				xasprintf(
					"process %d has changed its code in memory, as a hooking library does, and a probe there would crash it; name a function that it calls",
					pid));
	}
}

/* A new mapping gets the breakpoints of the tracers that watch every process, as COMMAND will. */
static void search_new_mapping(struct code_check *check, const struct binary *binary)
{
	AUTO(process_code_clear) struct process_code code = { .mem_fd = -1 };
	AUTO(code_copies_clear) struct code_copies copies = {};
	size_t size = roundup(binary->size, getpagesize());
	void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, binary->fd, 0);
	struct mapping mapping = { .start = (uintptr_t)start, .thread = getpid() };

	if (start == MAP_FAILED)
		return;
	mapping.end = mapping.start + size;
	if (!process_code_open(&code, getpid(), O_RDONLY))
		process_code_compare(&code, &mapping, binary, &copies);
	find_other_breakpoints(check, binary, &copies, NULL);
	munmap(start, size);
}

static void check_file(struct code_check *check, const struct binary *binary,
		       const struct pids *pids)
{
	search_new_mapping(check, binary);
	vec_for(pid, pids)
		leave_out_hooked(check, binary, *pid);
}

int code_check_open(struct uprobes *uprobes)
{
	struct code_check *check = uprobes->code_check = xcalloc(1, sizeof(*check));
	VEC(const struct binary *) files = {};
	struct pids pids = {};

	check->uprobes = uprobes;
	check->absences = xcalloc(uprobes->target_count, sizeof(*check->absences));
	check->was_seen = xcalloc(uprobes->target_count, sizeof(*check->was_seen));
	if (!uprobes->config->child)
		processes_list_family(uprobes->config->pid, &pids);
	for (size_t i = 0; i < uprobes->target_count; i++) {
		const struct func_plan *plan = uprobes->funcs[i].plan;

		for (size_t n = 0; n <= plan->points.count; n++) {
			const struct binary *binary =
				n ? plan->points.items[n - 1].binary : plan->binary;
			bool is_new = uprobes->funcs[i].pairing != PAIR_LEFT_OUT;

			vec_for(file, &files)
				is_new &= *file != binary;
			if (is_new)
				check_file(check, *vec_push(&files) = binary, &pids);
		}
	}
	vec_free(&files);
	vec_free(&pids);
	return 0;
}

/* Why the copy lacks the breakpoint of that point, or NULL. */
static const char *explain_absence(const struct layout *layout, const struct code_copy *copy,
				   size_t point, pid_t pid)
{
	const struct code_change *change =
		code_copy_change_at(copy, layout->offsets.items[point], 1);

	/* The kernel replaces the breakpoint on a long nop with a call. */
	if (change && (change->is_breakpoint ||
		       layout->points.items[point].hit_kind % INSN_CLASSES == INSN_NOP))
		return NULL;
	if (copy->is_moved)
		return "has moved that code to anonymous memory, which takes no probes; turn off its use of huge pages for code, or end a bpfprof that patches it";
	if (change)
		return "has written over the probe, as a hooking library does; name a function that it calls";
	if (copy->is_writable)
		return "has made that code writable, and the kernel puts no probe there";
	if (process_live_thread(pid) != pid)
		return "has ended its first thread, to which the kernel ties a link for one process; use 'pid all'";
	return "runs that code without the probe, as after a copy-up on overlayfs; restart it, or run bpfprof where the overlay's layers can be reached";
}

static void add_absence(struct code_check *check, size_t func, pid_t pid, const char *why)
{
	bool is_first = !check->gaps.count;

	if (check->absences[func].why)
		return;
	check->absences[func] = (struct absence){ pid, why };
	if (!is_first)
		return;
	notes_add(&check->gaps, NOTE_MISSED_PROCESS, "calls of %s are missing: process %d %s",
		  check->uprobes->funcs[func].target->name, pid, why);
	log_warn("%s", check->gaps.items->text);
}

/* Returns whether an absence is new. Only with `records` are they added. */
static bool find_absences(struct code_check *check, const struct point_range *link_group,
			  const struct code_copy *copy, pid_t pid, bool records)
{
	const struct layout *layout = &check->uprobes->layout;
	bool found = false;

	for (size_t n = 0; n < link_group->count; n++) {
		size_t point = point_range_at(link_group, n);
		size_t func = layout->points.items[point].target;
		const char *why;

		if (layout->offsets.items[point] - copy->offset >= copy->size)
			continue;
		why = explain_absence(layout, copy, point, pid);
		check->was_seen[func] |= !why;
		found |= why && !check->absences[func].why;
		if (why && records)
			add_absence(check, func, pid, why);
	}
	return found;
}

/* Returns whether a probe seems to be missing. */
static bool check_process(struct code_check *check, pid_t pid, bool records)
{
	AUTO(process_code_clear) struct process_code code = { .mem_fd = -1 };
	struct uprobes *uprobes = check->uprobes;
	int err = process_code_open(&code, pid, O_RDONLY);
	bool runs_file = false;
	bool found = false;

	check->is_hidden |= pid == uprobes->config->pid && (err == -EACCES || err == -EPERM);
	vec_for(range, &uprobes->ranges) {
		AUTO(code_copies_clear) struct code_copies copies = {};
		size_t file = range - uprobes->ranges.items;

		/* A child that waits for its link, and a file that is written to, have their own
		 * notes. */
		if (err || (records && !scope_has_link(uprobes->scope, file, pid)))
			continue;
		process_code_find(&code, range->binary, &copies);
		if (!copies.count || (records && !scope_has_link(uprobes->scope, file, pid)))
			continue;
		runs_file = true;
		find_other_breakpoints(check, range->binary, &copies, range);
		vec_for(link_group, &uprobes->link_groups) {
			vec_for(copy, &copies)
				found |= link_group->binary == range->binary &&
					 find_absences(check, link_group, copy, pid, records);
		}
	}
	if (runs_file && uprobes->measuring)
		search_other_files(check, &code);
	if (runs_file && semaphores_raise(uprobes, pid).was_late &&
	    !notes_have(&check->gaps, NOTE_LATE_ATTACH))
		notes_add(
			&check->gaps, NOTE_LATE_ATTACH,
			"the kernel did not raise a USDT semaphore when process %d loaded the file, so early runs are missing; link it with -z separate-loadable-segments",
			pid);
	return found;
}

void code_check_run(struct code_check *check)
{
	struct uprobes *uprobes = check->uprobes;
	const struct method_config *config = uprobes->config;
	struct pids pids = {};

	if (config->shows_only_intervals)
		free(take_ptr(check->other_tracer));
	if (config->child || config->pid)
		scope_list_processes(uprobes->scope, &pids);
	else
		processes_list_family(0, &pids);
	/* The process runs meanwhile, and may just be getting its links: a second look decides. */
	vec_for(pid, &pids) {
		if (check_process(check, *pid, false))
			check_process(check, *pid, true);
	}
	vec_free(&pids);
}

void code_check_service(struct code_check *check, double share)
{
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	if (clock_now_ns() < check->due_ns)
		return;
	code_check_run(check);
	check->due_ns =
		clock_now_ns() +
		(__u64)((double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / share);
}

/*
 * The trial before the run has shown that a new mapping of the file gets the probe, which vouches
 * for processes that came and went between two looks. These are the cases in which it does not.
 */
static const char *doubt_zero(const struct code_check *check, size_t func, const struct notes *run)
{
	const struct uprobes *uprobes = check->uprobes;
	const struct func_plan *plan = uprobes->funcs[func].plan;
	bool saw_all = uprobes->config->child ? !plan->binary->is_library
					      : uprobes->config->pid && check->was_seen[func] &&
							!scope_forks(uprobes->scope);

	vec_for(range, &uprobes->ranges) {
		if (range->binary == plan->binary && plan->points.count && !saw_all &&
		    semaphores_are_ambiguous(uprobes, range))
			return "the kernel does not raise its semaphore while the file is loaded; link it with -z separate-loadable-segments";
	}
	if (check->was_seen[func])
		return NULL;
	if (check->is_hidden)
		return "the process's memory cannot be read; run as root, or with CAP_SYS_PTRACE";
	if (overlay_has_copied_up(plan->binary))
		return "overlayfs has copied the file up, and the copy has none; profile it again";
	vec_for(range, &uprobes->ranges) {
		if (range->binary == plan->binary &&
		    scope_had_static_reader(uprobes->scope, range - uprobes->ranges.items))
			return "a static program, such as valgrind, may have loaded the file by itself; run it through its dynamic loader";
	}
	vec_for(note, run) {
		if (!check->gaps.count && note->id == NOTE_MISSED_PROCESS)
			return note->text;
	}
	return NULL;
}

void code_check_judge(const struct code_check *check, size_t func, const struct notes *run,
		      struct series *series)
{
	const struct absence *absence = &check->absences[func];
	const char *doubt;

	if (series->run_cnt && check->other_tracer && check->uprobes->measuring)
		notes_add(
			&series->notes, NOTE_DISTURBED,
			"another tracer has a breakpoint in %s; if this function reaches it, its cost is in the figures",
			check->other_tracer);
	if (series->run_cnt || series->error || series->target->error)
		return;
	if (absence->why)
		series->error = xasprintf("process %d %s", absence->pid, absence->why);
	else if ((doubt = doubt_zero(check, func, run)))
		series->error = xasprintf("its probe was never seen in place: %s", doubt);
}

void code_check_add_notes(const struct code_check *check, struct notes *notes)
{
	const struct child *child = check->uprobes->config->child;

	notes_merge(notes, &check->gaps);
	if (child && child->ended && WIFSIGNALED(child->status) &&
	    WTERMSIG(child->status) == SIGTRAP)
		notes_add(
			notes, NOTE_DISTURBED,
			"a program dies of SIGTRAP if it runs a copy of probed code; turn off its hooks or its huge pages for code");
}

void code_check_free(struct code_check *check)
{
	notes_clear(&check->gaps);
	free(check->absences);
	free(check->was_seen);
	free(check->other_tracer);
	free(check);
}
