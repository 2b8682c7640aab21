// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/links.h"

#include <errno.h>

#include "uprobe.skel.h"

void links_init(struct links *links, struct uprobes *uprobes)
{
	*links = (struct links){
		.uprobes = uprobes,
		.family = { uprobes->skel, uprobes->closer,
			    .bundle_count = uprobes->bundles.count },
		.untied = xcalloc(uprobes->bundles.count, sizeof(*links->untied)),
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

#define for_each_bundle(bundle, links, file)                                            \
	for (size_t bundle = 0; (bundle) < (links)->uprobes->bundles.count; (bundle)++) \
		if ((links)->uprobes->bundles.items[bundle].binary == (file)->range->binary)

static int attach_bundle(const struct links *links, size_t bundle, __u32 whose, struct fds *fds)
{
	return uprobes_attach(links->uprobes, &links->uprobes->bundles.items[bundle], whose, fds);
}

static void close_member(struct links *links, const struct member *member,
			 const struct probed_file *file)
{
	for_each_bundle(bundle, links, file)
		closer_take(links->uprobes->closer, &member->links[bundle]);
}

static int attach_member(struct links *links, const struct member *member,
			 const struct probed_file *file)
{
	int err = 0;

	for_each_bundle(bundle, links, file) err =
		err ?: attach_bundle(links, bundle, member->pid, &member->links[bundle]);
	if (err)
		close_member(links, member, file);
	return err;
}

static int attach_untied(struct links *links, const struct probed_file *file, size_t bundle)
{
	return attach_bundle(links, bundle, file->linking == LINKS_FAMILY ? COOKIE_FAMILY : 0,
			     &links->untied[bundle]);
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
	int err = 0;

	if (linking == LINKS_EACH)
		return attach_members(links, file);
	file->linking = linking;
	for_each_bundle(bundle, links, file) err = err ?: attach_untied(links, file, bundle);
	return err;
}

static void move_fds(struct fds *into, struct fds *from)
{
	vec_for(fd, from)
		*vec_push(into) = *fd;
	vec_free(from);
}

int links_replace(struct links *links, size_t bundle, const struct point_range *points)
{
	struct uprobes *uprobes = links->uprobes;
	const struct probed_file *file = links->files.items;
	struct fds old = {};
	int err = 0;

	while (file->range->binary != points->binary)
		file++;
	uprobes->bundles.items[bundle] = *points;
	move_fds(&old, &links->untied[bundle]);
	if (file->linking == LINKS_FAMILY || file->linking == LINKS_EVERYBODY)
		err = attach_untied(links, file, bundle);
	vec_for(member, &links->family.members) {
		int result = 0;

		move_fds(&old, &member->links[bundle]);
		if (file->linking == LINKS_EACH)
			result = attach_bundle(links, bundle, member->pid, &member->links[bundle]);
		err = result == -ESRCH ? err : result ?: err;
	}
	for (size_t i = 0; i < points->count; i++)
		uprobes->points[point_range_at(points, i)].owner = points->generation;
	closer_take(uprobes->closer, &old);
	return err;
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
	for (size_t bundle = 0; bundle < links->uprobes->bundles.count; bundle++)
		closer_take(links->uprobes->closer, &links->untied[bundle]);
}

static void close_file(struct links *links, struct probed_file *file)
{
	file->linking = LINKS_NONE;
	for_each_bundle(bundle, links, file)
		closer_take(links->uprobes->closer, &links->untied[bundle]);
	vec_for(member, &links->family.members)
		close_member(links, member, file);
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
	free(links->untied);
}
