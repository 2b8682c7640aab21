// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The kernel examines an instruction only when a probe on it meets a process that maps the file. If
 * that happens after attaching, a refusal is silent and the function seems never to run. So a
 * trial process maps the files first, and has one probe tried for each different instruction.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "method/uprobe/state.h"

/* Closing more classic probes than this would hold up the real ones, which need the same lock. */
#define CLOSE_AT_ONCE 8

/* An instruction that stands for all in its file that begin with the same bytes. */
struct trial_insn {
	const struct binary *binary;
	__u64 offset;
	__u32 opening;
	bool refused;
};

struct mapping {
	void *start;
	size_t size;
};

struct preflight {
	struct uprobes *uprobes;
	VEC(struct trial_insn) insns;
	VEC(struct mapping) mappings;
	struct fds links;
	int prog_fd;
	int lifeline; /* the trial process ends when this closes */
	pid_t trial_pid;
};

/* The kernel goes by prefixes and opcode on x86-64, and by the whole instruction on arm64. */
static struct trial_insn trial_insn_at(const struct binary *binary, __u64 offset,
				       enum insn_class insn_class)
{
	struct trial_insn insn = { .binary = binary, .offset = offset };
	size_t size = sizeof(insn.opening);

#ifdef __x86_64__
	if (insn_class == INSN_RET || insn_class == INSN_EMULATED)
		size = 2;
#else
	(void)insn_class;
#endif
	if (pread(binary->fd, &insn.opening, size, (off_t)offset) < 0)
		insn.opening = offset;
	return insn;
}

static int compare_insns(const void *left, const void *right)
{
	const struct trial_insn *a = left;
	const struct trial_insn *b = right;

	return COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary)
		       ?: COMPARE(a->opening, b->opening);
}

static void collect(struct preflight *preflight)
{
	size_t kept = 0;

	for (size_t i = 0; i < preflight->uprobes->target_count; i++) {
		const struct probed_func *func = &preflight->uprobes->funcs[i];
		const struct func_plan *plan = func->plan;

		if (func->pairing == PAIR_LEFT_OUT)
			continue;
		/* A nop needs no trial, and one without its semaphore would keep the real probe
		 * off. */
		vec_for(point, &plan->points) {
			if (!point->is_usdt)
				*vec_push(&preflight->insns) = trial_insn_at(
					point->binary, point->offset, point->insn_class);
		}
		if (plan->points.count)
			continue;
		*vec_push(&preflight->insns) =
			trial_insn_at(plan->binary, plan->entry, plan->entry_class);
		if (func->pairing != PAIR_SITES)
			continue;
		vec_for(site, &plan->sites)
			*vec_push(&preflight->insns) =
				trial_insn_at(plan->binary, site->offset, site->insn_class);
	}
	vec_sort(&preflight->insns, compare_insns);
	vec_for(insn, &preflight->insns) {
		if (!kept || compare_insns(&preflight->insns.items[kept - 1], insn))
			preflight->insns.items[kept++] = *insn;
	}
	preflight->insns.count = kept;
}

/* How many instructions, from `first` on, are of its file. */
static size_t count_of_file(const struct preflight *preflight, size_t first)
{
	const struct trial_insn *insns = preflight->insns.items;
	size_t end = first;

	while (end < preflight->insns.count && insns[end].binary == insns[first].binary)
		end++;
	return end - first;
}

static int map_file(struct preflight *preflight, const struct binary *binary)
{
	void *start = MAP_FAILED;
	struct stat st;

	if (!fstat(binary->fd, &st))
		start = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, binary->fd, 0);
	if (start == MAP_FAILED)
		return log_err(-errno, "cannot map %s: %m; check ulimit -v", binary->path);
	*vec_push(&preflight->mappings) = (struct mapping){ start, st.st_size };
	return 0;
}

static int start_trial_process(struct preflight *preflight)
{
	int ends[2];
	char byte;

	for (size_t i = 0; i < preflight->insns.count; i += count_of_file(preflight, i)) {
		int err = map_file(preflight, preflight->insns.items[i].binary);

		if (err)
			return err;
	}
	if (pipe2(ends, O_CLOEXEC))
		return log_err(-errno, "cannot make a pipe: %m; raise the limit (ulimit -n)");
	preflight->trial_pid = fork();
	if (!preflight->trial_pid) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1) != 0);
	}
	close(ends[0]);
	preflight->lifeline = ends[1];
	if (preflight->trial_pid < 0)
		return log_err(-errno, "cannot fork: %m; check ulimit -u and free memory");
	return 0;
}

static int try_together(struct preflight *preflight, const struct trial_insn *insns, size_t count)
{
	AUTO_FREE __u64 *offsets = xcalloc(count, sizeof(*offsets));
	struct uprobe_request request = {
		.kind = preflight->uprobes->kind,
		.prog_fd = preflight->prog_fd,
		.path = insns->binary->attach_path,
		.offsets = offsets,
		.count = count,
		.pid = preflight->trial_pid,
	};

	for (size_t i = 0; i < count; i++)
		offsets[i] = insns[i].offset;
	return uprobe_attach(&request, &preflight->links);
}

/* A link fails as a whole, so the next try takes half as many, until one stands alone. */
static int try_file(struct preflight *preflight, struct trial_insn *insns, size_t count)
{
	bool multi = preflight->uprobes->kind == UPROBE_MULTI;
	size_t suspects = 0; /* the next so many hold a refused one */

	for (size_t done = 0; done < count;) {
		size_t batch = !multi ? 1 : suspects ? (suspects + 1) / 2 : count - done;
		int err = try_together(preflight, insns + done, batch);

		if (err && !uprobe_refuses_insn(err)) {
			AUTO_FREE char *why = uprobes_explain(preflight->uprobes, err);

			return log_err(err, "cannot probe %s: %s", insns->binary->path, why);
		}
		if (err && batch > 1) {
			suspects = batch;
			continue;
		}
		insns[done].refused = err;
		suspects = err || !suspects ? 0 : suspects - batch;
		done += batch;
	}
	return 0;
}

static bool is_refused(const struct preflight *preflight, const struct binary *binary, __u64 offset,
		       enum insn_class insn_class)
{
	struct trial_insn key = trial_insn_at(binary, offset, insn_class);
	const struct trial_insn *found = bsearch(
		&key, preflight->insns.items, preflight->insns.count, sizeof(key), compare_insns);

	return found && found->refused;
}

static void demote(const struct preflight *preflight, struct probed_func *func)
{
	const struct func_plan *plan = func->plan;

	if (is_refused(preflight, plan->binary, plan->entry, plan->entry_class))
		probed_func_leave_out(
			func,
			xasprintf(
				"the kernel refuses to probe its first instruction, at offset %#llx",
				plan->entry));
	vec_for(point, &plan->points) {
		if (is_refused(preflight, point->binary, point->offset, point->insn_class))
			probed_func_leave_out(
				func,
				xasprintf(
					"the kernel refuses to probe its instruction at offset %#llx",
					point->offset));
	}
	vec_for(site, &plan->sites) {
		if (func->pairing == PAIR_SITES &&
		    is_refused(preflight, plan->binary, site->offset, site->insn_class))
			probed_func_count_only(
				func,
				xasprintf("the kernel refuses to probe its exit at offset %#llx",
					  site->offset));
	}
}

static int examine(struct preflight *preflight)
{
	bool any_refused = false;
	int err = start_trial_process(preflight);

	for (size_t i = 0; !err && i < preflight->insns.count; i += count_of_file(preflight, i))
		err = try_file(preflight, &preflight->insns.items[i], count_of_file(preflight, i));
	vec_for(insn, &preflight->insns)
		any_refused |= insn->refused;
	for (size_t i = 0; any_refused && i < preflight->uprobes->target_count; i++) {
		if (preflight->uprobes->funcs[i].pairing != PAIR_LEFT_OUT)
			demote(preflight, &preflight->uprobes->funcs[i]);
	}
	return err;
}

/*
 * For as long as a trial probe stays, the kernel spends a little on it at each hit of the real one.
 */
static void drop_links(struct preflight *preflight)
{
	struct uprobes *uprobes = preflight->uprobes;

	if (uprobes->kind == UPROBE_CLASSIC && preflight->links.count > CLOSE_AT_ONCE)
		uprobes->trial_links = preflight->links;
	else
		closer_take(uprobes->closer, &preflight->links);
}

static void preflight_clear(struct preflight *preflight)
{
	drop_links(preflight);
	fd_close(&preflight->lifeline);
	if (preflight->trial_pid > 0)
		waitpid(preflight->trial_pid, NULL, 0);
	vec_for(mapping, &preflight->mappings)
		munmap(mapping->start, mapping->size);
	vec_free(&preflight->mappings);
	vec_free(&preflight->insns);
	fd_close(&preflight->prog_fd);
}

int uprobes_preflight(struct uprobes *uprobes)
{
	AUTO(preflight_clear) struct preflight preflight = { .uprobes = uprobes, .lifeline = -1 };

	preflight.prog_fd = uprobe_load_idle(uprobes->kind);
	if (preflight.prog_fd < 0)
		return uprobes_refuse(uprobes, preflight.prog_fd, "cannot load a probe");
	collect(&preflight);
	return preflight.insns.count ? examine(&preflight) : 0;
}
