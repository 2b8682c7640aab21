// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/links.h"

#include <errno.h>
#include <sys/param.h>

#include "method/uprobe/attach/file_users.h"
#include "uprobe.skel.h"

void links_init(struct links *links, struct uprobes *uprobes, struct scope_status *status)
{
	*links = (struct links){
		.uprobes = uprobes,
		.status = status,
		.family = { uprobes->skel, uprobes->closer,
			    .link_group_count = uprobes->link_groups.count,
			    .file_count = uprobes->ranges.count },
		.untied = xcalloc(uprobes->link_groups.count, sizeof(*links->untied)),
		.picks = xcalloc(uprobes->link_groups.count, sizeof(*links->picks)),
	};
	for (size_t i = 0; i < uprobes->ranges.count; i++)
		*vec_push(&links->files) =
			(struct probed_file){ .range = &uprobes->ranges.items[i],
					      .binary = uprobes->ranges.items[i].binary,
					      .status = &status->files[i],
					      .guard.inotify_fd = -1 };
}

const struct probed_file *links_find(const struct links *links, enum linking linking)
{
	vec_for(file, &links->files) {
		if (file->status->linking == linking)
			return file;
	}
	return NULL;
}

#define for_each_link_group(link_group, links, file)                                    \
	for (size_t link_group = 0; (link_group) < (links)->uprobes->link_groups.count; \
	     (link_group)++)                                                            \
		if ((links)->uprobes->link_groups.items[link_group].binary == (file)->binary)

static int attach_link_group(const struct links *links, size_t link_group, __u32 whose,
			     struct fds *fds)
{
	return uprobes_attach(links->uprobes, &links->uprobes->link_groups.items[link_group], whose,
			      fds);
}

static bool *is_linked(const struct links *links, const struct member *member,
		       const struct probed_file *file)
{
	return &member->is_linked[file - links->files.items];
}

static void close_member(struct links *links, const struct member *member,
			 const struct probed_file *file)
{
	*is_linked(links, member, file) = false;
	for_each_link_group(link_group, links, file)
		closer_take(links->uprobes->closer, &member->links[link_group]);
}

static void close_untied(struct links *links, const struct probed_file *file)
{
	for_each_link_group(link_group, links, file)
		closer_take(links->uprobes->closer, &links->untied[link_group]);
}

static void count_failure(struct links *links, int err)
{
	if (err && err != -ESRCH) {
		links->status->failed++;
		links->status->failed_err = err;
	}
}

/*
 * A link puts breakpoints into the process's mappings even if it only reads them, as git does. Any
 * process can load a library at any time, but a program takes an exec.
 */
static bool needs_link(const struct member *member, const struct probed_file *file)
{
	vec_for(reader, &file->readers) {
		if (reader->pid == member->pid)
			return false;
	}
	return file->binary->is_library || (member->may_exec_unseen && !file->status->is_marked) ||
	       pids_have(&file->starting, member->pid) ||
	       file_run_by(member->pid, file->binary) != USE_NONE;
}

/* A member that fails stays linked in name, so that it is not tried and counted again. */
static int attach_member(struct links *links, const struct member *member,
			 const struct probed_file *file)
{
	int err = 0;

	for_each_link_group(link_group, links, file) err =
		err
			?: attach_link_group(links, link_group, member->pid,
					     &member->links[link_group]);
	if (err)
		close_member(links, member, file);
	*is_linked(links, member, file) = true;
	count_failure(links, err);
	return err;
}

static int attach_untied(struct links *links, size_t link_group)
{
	return attach_link_group(links, link_group,
				 links->uprobes->skel->rodata->has_family ? COOKIE_FAMILY : 0,
				 &links->untied[link_group]);
}

void links_list_linked(const struct links *links, struct pids *pids)
{
	vec_for(member, &links->family.members) {
		if (memchr(member->is_linked, true, links->files.count))
			*vec_push(pids) = member->pid;
	}
}

static void count_linked(struct links *links)
{
	struct pids pids = {};

	links_list_linked(links, &pids);
	links->status->max_linked = MAX(links->status->max_linked, pids.count);
	vec_free(&pids);
}

static int attach_members(struct links *links, const struct probed_file *file)
{
	int first_err = 0;

	vec_for(member, &links->family.members) {
		int err = needs_link(member, file) ? attach_member(links, member, file) : 0;

		if (member == links->family.members.items)
			first_err = err;
	}
	count_linked(links);
	return first_err;
}

int links_attach_file(struct links *links, struct probed_file *file, enum linking linking)
{
	struct point *points = &links->uprobes->points[file->range->first];
	int err = 0;

	file->status->linking = linking;
	for (size_t i = 0; i < file->range->count; i++)
		points[i].flags = (points[i].flags & ~POINT_CROWDED) |
				  (linking == LINKS_EACH ? POINT_CROWDED : 0);
	if (linking == LINKS_EACH)
		return attach_members(links, file);
	for_each_link_group(link_group, links, file) err = err ?: attach_untied(links, link_group);
	return err;
}

static void move_fds(struct fds *into, struct fds *from)
{
	vec_for(fd, from)
		*vec_push(into) = *fd;
	vec_free(from);
}

static void set_link_group(struct links *links, size_t link_group, const struct point_range *points)
{
	__u32 *picks = xcalloc(points->count, sizeof(*picks));

	for (size_t i = 0; i < points->count; i++)
		picks[i] = point_range_at(points, i);
	free(links->picks[link_group]);
	links->uprobes->link_groups.items[link_group] = *points;
	links->uprobes->link_groups.items[link_group].picks = links->picks[link_group] = picks;
}

int links_replace(struct links *links, size_t link_group, const struct point_range *points)
{
	struct uprobes *uprobes = links->uprobes;
	const struct probed_file *file = links->files.items;
	struct fds old = {};
	int err = 0;

	while (file->binary != points->binary)
		file++;
	set_link_group(links, link_group, points);
	move_fds(&old, &links->untied[link_group]);
	if (file->status->linking == LINKS_UNTIED)
		err = attach_untied(links, link_group);
	vec_for(member, &links->family.members) {
		int result = 0;

		move_fds(&old, &member->links[link_group]);
		if (*is_linked(links, member, file))
			result = attach_link_group(links, link_group, member->pid,
						   &member->links[link_group]);
		err = result == -ESRCH ? err : result ?: err;
	}
	for (size_t i = 0; i < points->count; i++)
		uprobes->points[point_range_at(points, i)].owner = points->generation;
	closer_take(uprobes->closer, &old);
	return err;
}

int links_update_member(struct links *links, const struct member *member)
{
	int err = 0;

	vec_for(file, &links->files) {
		if (file->status->linking != LINKS_EACH ||
		    needs_link(member, file) == *is_linked(links, member, file))
			continue;
		if (*is_linked(links, member, file)) {
			close_member(links, member, file);
			closer_wait(links->uprobes->closer);
		} else {
			err = attach_member(links, member, file) ?: err;
			count_linked(links);
		}
	}
	return err;
}

/* It is a member even if its probes fail, so that its children are still found. */
bool links_add_process(struct links *links, pid_t pid)
{
	struct member *member = NULL;

	if (family_find(&links->family, pid))
		return false;
	count_failure(links, family_add(&links->family, pid, &member));
	return member && links_update_member(links, member) != -ESRCH;
}

size_t links_add_descendants(struct links *links)
{
	AUTO(processes_clear) struct processes all = {};
	struct pids members = {};
	size_t added = 0;

	family_list(&links->family, &members);
	family_mark(links->uprobes->skel, &members, &all);
	vec_free(&members);
	vec_for(process, &all) {
		struct process now;

		/* Probing one takes a while, in which the next may end. */
		if (process->marked && !family_find(&links->family, process->pid) &&
		    process_read(process->pid, &now) && !process_has_ended(&now))
			added += links_add_process(links, process->pid);
	}
	return added;
}

void links_begin_handover(struct links *links, enum linking linking)
{
	links->uprobes->skel->bss->handover =
		++links->handovers * 2 + (linking == LINKS_UNTIED ? HANDOVER_UNTIES : 0);
}

static void close_unwanted(struct links *links, const struct probed_file *file)
{
	if (file->status->linking != LINKS_UNTIED)
		close_untied(links, file);
	vec_for(member, &links->family.members) {
		if (file->status->linking != LINKS_EACH)
			close_member(links, member, file);
	}
}

void links_end_handover(struct links *links)
{
	vec_for(file, &links->files)
		close_unwanted(links, file);
	closer_wait(links->uprobes->closer);
	links->uprobes->skel->bss->handover = 0;
}

static void close_file(struct links *links, struct probed_file *file)
{
	file->wants_links = false;
	file->status->linking = LINKS_NONE;
	close_unwanted(links, file);
	closer_take(links->uprobes->closer, &links->uprobes->trial_links);
}

/* The kernel remembers a probed instruction, for every tracer, until its last link is gone. */
void links_drop_file(struct links *links, struct probed_file *file)
{
	close_file(links, file);
	closer_wait(links->uprobes->closer);
}

void links_close(struct links *links)
{
	vec_for(file, &links->files)
		close_file(links, file);
}
