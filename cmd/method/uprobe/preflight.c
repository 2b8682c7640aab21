// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The kernel examines an instruction only when a probe on it meets a process that maps the file. If
 * that happens after attaching, a refusal is silent and the function seems never to run. So a
 * stand-in process maps the files first, and has one probe tried for each different instruction.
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
struct specimen {
	const struct binary *binary;
	__u64 offset;
	__u32 opening;
	bool refused;
};

struct mapping {
	void *start;
	size_t size;
};

struct vet {
	struct uprobes *uprobes;
	VEC(struct specimen) specimens;
	VEC(struct mapping) mappings;
	struct fds links;
	int prog_fd;
	int lifeline; /* the stand-in ends when this closes */
	pid_t stand_in;
};

/* The kernel goes by prefixes and opcode on x86-64, and by the whole instruction on arm64. */
static struct specimen specimen_at(const struct binary *binary, __u64 offset,
				   enum insn_class insn_class)
{
	struct specimen specimen = { .binary = binary, .offset = offset };
	size_t size = sizeof(specimen.opening);

#ifdef __x86_64__
	if (insn_class == INSN_RET || insn_class == INSN_EMULATED)
		size = 2;
#else
	(void)insn_class;
#endif
	if (pread(binary->fd, &specimen.opening, size, (off_t)offset) < 0)
		specimen.opening = offset;
	return specimen;
}

static int compare_specimens(const void *left, const void *right)
{
	const struct specimen *a = left;
	const struct specimen *b = right;

	return COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary)
		       ?: COMPARE(a->opening, b->opening);
}

static void collect(struct vet *vet)
{
	size_t kept = 0;

	for (size_t i = 0; i < vet->uprobes->target_count; i++) {
		const struct subject *subject = &vet->uprobes->subjects[i];
		const struct func_plan *plan = subject->plan;

		if (subject->pairing == PAIR_LEFT_OUT)
			continue;
		*vec_push(&vet->specimens) =
			specimen_at(plan->binary, plan->entry, plan->entry_class);
		if (subject->pairing != PAIR_SITES)
			continue;
		vec_for(site, &plan->sites)
			*vec_push(&vet->specimens) =
				specimen_at(plan->binary, site->offset, site->insn_class);
	}
	vec_sort(&vet->specimens, compare_specimens);
	vec_for(specimen, &vet->specimens) {
		if (!kept || compare_specimens(&vet->specimens.items[kept - 1], specimen))
			vet->specimens.items[kept++] = *specimen;
	}
	vet->specimens.count = kept;
}

/* How many specimens, from `first` on, are of its file. */
static size_t count_of_file(const struct vet *vet, size_t first)
{
	const struct specimen *specimens = vet->specimens.items;
	size_t end = first;

	while (end < vet->specimens.count && specimens[end].binary == specimens[first].binary)
		end++;
	return end - first;
}

static int map_file(struct vet *vet, const struct binary *binary)
{
	void *start = MAP_FAILED;
	struct stat st;

	if (!fstat(binary->fd, &st))
		start = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, binary->fd, 0);
	if (start == MAP_FAILED)
		return log_err(-errno, "cannot map %s: %m; check ulimit -v", binary->path);
	*vec_push(&vet->mappings) = (struct mapping){ start, st.st_size };
	return 0;
}

static int start_stand_in(struct vet *vet)
{
	int ends[2];
	char byte;

	for (size_t i = 0; i < vet->specimens.count; i += count_of_file(vet, i)) {
		int err = map_file(vet, vet->specimens.items[i].binary);

		if (err)
			return err;
	}
	if (pipe2(ends, O_CLOEXEC))
		return log_err(-errno, "cannot make a pipe: %m; raise the limit (ulimit -n)");
	vet->stand_in = fork();
	if (!vet->stand_in) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1) != 0);
	}
	close(ends[0]);
	vet->lifeline = ends[1];
	if (vet->stand_in < 0)
		return log_err(-errno, "cannot fork: %m; check ulimit -u and free memory");
	return 0;
}

static int try_together(struct vet *vet, const struct specimen *specimens, size_t count)
{
	AUTO_FREE __u64 *offsets = xcalloc(count, sizeof(*offsets));
	struct uprobe_request request = {
		.kind = vet->uprobes->kind,
		.prog_fd = vet->prog_fd,
		.path = specimens->binary->attach_path,
		.offsets = offsets,
		.count = count,
		.pid = vet->stand_in,
	};

	for (size_t i = 0; i < count; i++)
		offsets[i] = specimens[i].offset;
	return uprobe_attach(&request, &vet->links);
}

/* A link fails as a whole, so the next try takes half as many, until one stands alone. */
static int try_file(struct vet *vet, struct specimen *specimens, size_t count)
{
	bool multi = vet->uprobes->kind == UPROBE_MULTI;
	size_t suspects = 0; /* the next so many hold a refused one */

	for (size_t done = 0; done < count;) {
		size_t batch = !multi ? 1 : suspects ? (suspects + 1) / 2 : count - done;
		int err = try_together(vet, specimens + done, batch);

		if (err && !uprobe_refuses_insn(err)) {
			AUTO_FREE char *why = uprobes_explain(vet->uprobes, err);

			return log_err(err, "cannot probe %s: %s", specimens->binary->path, why);
		}
		if (err && batch > 1) {
			suspects = batch;
			continue;
		}
		specimens[done].refused = err;
		suspects = err || !suspects ? 0 : suspects - batch;
		done += batch;
	}
	return 0;
}

static bool is_refused(const struct vet *vet, const struct binary *binary, __u64 offset,
		       enum insn_class insn_class)
{
	struct specimen key = specimen_at(binary, offset, insn_class);
	const struct specimen *found = bsearch(&key, vet->specimens.items, vet->specimens.count,
					       sizeof(key), compare_specimens);

	return found && found->refused;
}

static void demote(const struct vet *vet, struct subject *subject)
{
	const struct func_plan *plan = subject->plan;

	if (is_refused(vet, plan->binary, plan->entry, plan->entry_class))
		subject_leave_out(
			subject,
			xasprintf(
				"the kernel refuses to probe its first instruction, at offset %#llx",
				plan->entry));
	vec_for(site, &plan->sites) {
		if (subject->pairing == PAIR_SITES &&
		    is_refused(vet, plan->binary, site->offset, site->insn_class))
			subject_count_only(
				subject,
				xasprintf("the kernel refuses to probe its exit at offset %#llx",
					  site->offset));
	}
}

static int examine(struct vet *vet)
{
	bool any_refused = false;
	int err = start_stand_in(vet);

	for (size_t i = 0; !err && i < vet->specimens.count; i += count_of_file(vet, i))
		err = try_file(vet, &vet->specimens.items[i], count_of_file(vet, i));
	vec_for(specimen, &vet->specimens)
		any_refused |= specimen->refused;
	for (size_t i = 0; any_refused && i < vet->uprobes->target_count; i++) {
		if (vet->uprobes->subjects[i].pairing != PAIR_LEFT_OUT)
			demote(vet, &vet->uprobes->subjects[i]);
	}
	return err;
}

/* For as long as a trial probe stays, the kernel spends a little on it at each hit of the real one.
 */
static void drop_links(struct vet *vet)
{
	struct uprobes *uprobes = vet->uprobes;

	if (uprobes->kind == UPROBE_CLASSIC && vet->links.count > CLOSE_AT_ONCE)
		uprobes->trial_links = vet->links;
	else
		closer_take(uprobes->closer, &vet->links);
}

static void vet_clear(struct vet *vet)
{
	drop_links(vet);
	fd_close(&vet->lifeline);
	if (vet->stand_in > 0)
		waitpid(vet->stand_in, NULL, 0);
	vec_for(mapping, &vet->mappings)
		munmap(mapping->start, mapping->size);
	vec_free(&vet->mappings);
	vec_free(&vet->specimens);
	fd_close(&vet->prog_fd);
}

int uprobes_vet(struct uprobes *uprobes)
{
	AUTO(vet_clear) struct vet vet = { .uprobes = uprobes, .lifeline = -1 };

	vet.prog_fd = uprobe_load_idle(uprobes->kind);
	if (vet.prog_fd < 0) {
		AUTO_FREE char *why = uprobes_explain(uprobes, vet.prog_fd);

		return log_err(vet.prog_fd, "cannot load a probe: %s", why);
	}
	collect(&vet);
	return vet.specimens.count ? examine(&vet) : 0;
}
