// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/links.h"

#include <errno.h>

#include "uprobe.skel.h"

void links_init(struct links *links, struct uprobes *uprobes)
{
	*links = (struct links){
		.uprobes = uprobes,
		.family = { uprobes->skel, uprobes->closer, .file_count = uprobes->ranges.count },
	};
	vec_for(range, &uprobes->ranges)
		*vec_push(&links->files) =
			(struct probed_file){ .range = range, .guard.inotify_fd = -1 };
}

const struct probed_file *links_find(const struct links *links, enum linking linking)
{
	vec_for(file, &links->files) {
		if (file->linking == linking)
			return file;
	}
	return NULL;
}

static struct fds *links_of(const struct links *links, const struct member *member,
			    const struct probed_file *file)
{
	return &member->links[file - links->files.items];
}

static int attach_member(struct links *links, const struct member *member,
			 const struct probed_file *file)
{
	struct fds *fds = links_of(links, member, file);
	int err = uprobes_attach(links->uprobes, file->range, member->pid, fds);

	if (err)
		closer_take(links->uprobes->closer, fds);
	return err;
}

static void count_failure(struct links *links, int err)
{
	if (err && err != -ESRCH) {
		links->failed++;
		links->failed_err = err;
	}
}

static int attach_members(struct links *links, struct probed_file *file)
{
	struct point *points = &links->uprobes->points[file->range->first];
	int first_err = 0;

	file->linking = LINKS_EACH;
	for (size_t i = 0; i < file->range->count; i++)
		points[i].flags |= POINT_CROWDED;
	vec_for(member, &links->family.members) {
		int err = attach_member(links, member, file);

		count_failure(links, err);
		if (member == links->family.members.items)
			first_err = err;
	}
	return first_err;
}

int links_attach_file(struct links *links, struct probed_file *file, enum linking linking)
{
	if (linking == LINKS_EACH)
		return attach_members(links, file);
	file->linking = linking;
	return uprobes_attach(links->uprobes, file->range,
			      linking == LINKS_FAMILY ? COOKIE_FAMILY : 0, &file->untied);
}

/* It is a member even if its probes fail, so that its children are still found. */
bool links_add_process(struct links *links, pid_t pid)
{
	struct member *member = NULL;
	int err;

	if (family_find(&links->family, pid))
		return false;
	err = family_add(&links->family, pid, &member);
	vec_for(file, &links->files) {
		if (!err && file->linking == LINKS_EACH)
			err = attach_member(links, member, file);
	}
	count_failure(links, err);
	return member && err != -ESRCH;
}

size_t links_add_descendants(struct links *links)
{
	AUTO(processes_clear) struct processes all = {};
	size_t added = 0;

	family_survey(&links->family, &all);
	vec_for(process, &all) {
		struct process now;

		/* Probing one takes a while, in which the next may end. */
		if (process->marked && !family_find(&links->family, process->pid) &&
		    process_read(process->pid, &now) && !process_has_ended(&now))
			added += links_add_process(links, process->pid);
	}
	return added;
}

void links_begin_handover(struct links *links)
{
	links->uprobes->skel->bss->handing_over = true;
	vec_for(file, &links->files) {
		if (file->linking == LINKS_FAMILY)
			attach_members(links, file);
	}
}

void links_end_handover(struct links *links)
{
	vec_for(file, &links->files)
		closer_take(links->uprobes->closer, &file->untied);
}

static void close_file(struct links *links, struct probed_file *file)
{
	file->linking = LINKS_NONE;
	closer_take(links->uprobes->closer, &file->untied);
	vec_for(member, &links->family.members)
		closer_take(links->uprobes->closer, links_of(links, member, file));
}

/* The kernel remembers a probed instruction, for every tracer, until its last link is gone. */
void links_drop_file(struct links *links, struct probed_file *file)
{
	close_file(links, file);
	closer_take(links->uprobes->closer, &links->uprobes->trial_links);
	closer_wait(links->uprobes->closer);
	binary_guard_release(&file->guard);
}

void links_close(struct links *links)
{
	vec_for(file, &links->files)
		close_file(links, file);
	closer_take(links->uprobes->closer, &links->uprobes->trial_links);
}

void links_clear(struct links *links)
{
	links_close(links);
	family_clear(&links->family);
	closer_wait(links->uprobes->closer);
	vec_for(file, &links->files)
		binary_guard_clear(&file->guard);
	vec_free(&links->files);
}
