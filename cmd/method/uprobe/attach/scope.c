// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/scope.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/waits.h"
#include "host/job_control.h"
#include "method/uprobe/attach/family.h"
#include "method/uprobe/attach/mapping_watch.h"
#include "method/uprobe/attach/monitor.h"
#include "uprobe.skel.h"

struct scope {
	struct uprobes *uprobes;
	pid_t root; /* 0 for `pid all` */
	struct keeper keeper;
	struct scope_status *status;
	struct file_status *logged; /* by file */
	size_t file_count;
	struct mapping_watch *watch; /* or NULL */
	int job_control_fd;
	bool has_lost_keeper;
	__u64 started_ns;
	__u64 start_cpu_ns;
	struct processes listed; /* for the CPU time; none before the first reading */
	__u64 listed_forks;
};

static __s64 ask(struct scope *scope, keeper_request *request, struct pids *answer)
{
	return keeper_call(&scope->keeper, request, NULL, 0, answer);
}

static const struct binary *binary_at(const struct scope *scope, size_t file)
{
	return scope->uprobes->ranges.items[file].binary;
}

static size_t status_bytes(const struct scope *scope)
{
	return sizeof(*scope->status) + scope->file_count * sizeof(*scope->status->files);
}

static int start_keeper(struct scope *scope)
{
	struct uprobes *uprobes = scope->uprobes;
	struct monitor_setup setup = { .uprobes = uprobes, .root = scope->root };
	struct fds kept = {};
	int err;

	setup.status = mmap(NULL, status_bytes(scope), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (setup.status == MAP_FAILED)
		return -errno;
	scope->status = setup.status;
	monitor_list_fds(uprobes, &kept);
	err = keeper_start(&scope->keeper, &kept, monitor_run, &setup);
	vec_free(&kept);
	if (err)
		return err;
	/* They have to be gone before a writer is let in, so the keeper's copies are the last. */
	vec_for(fd, &uprobes->trial_links)
		close(*fd);
	vec_free(&uprobes->trial_links);
	return 0;
}

static int refuse_attach(const struct scope *scope, int err)
{
	AUTO_FREE char *why = uprobes_explain(scope->uprobes, err);

	for (size_t i = 0; scope->status && i < scope->file_count; i++) {
		if (scope->status->files[i].change == BINARY_WRITTEN)
			return log_err(
				err,
				"%s changed while it was being read; try again when it is complete",
				binary_at(scope, i)->path);
	}
	if (scope->root)
		return log_err(err, "cannot probe pid %d: %s", scope->root, why);
	return log_err(err, "cannot attach the probes: %s", why);
}

static void watch_unmarked_files(struct scope *scope)
{
	for (size_t i = 0; !scope->root && i < scope->file_count; i++) {
		if (scope->status->files[i].is_marked)
			continue;
		scope->watch = scope->watch ?: mapping_watch_new(scope->uprobes);
		if (scope->watch)
			mapping_watch_add(scope->watch, &scope->uprobes->ranges.items[i]);
		else
			log_warn(
				"whoever maps %s to copy it will see its breakpoints, and cannot be named; allow perf_event_open(), or profile by 'pid'",
				binary_at(scope, i)->path);
	}
}

static int open_waits(struct scope *scope)
{
	int waits_fd = scope->uprobes->method.fd;

	if (scope->uprobes->config->child) {
		scope->job_control_fd = job_control_defer();
		if (scope->job_control_fd < 0)
			return scope->job_control_fd;
	}
	watch_unmarked_files(scope);
	if (waits_add(waits_fd, scope->job_control_fd) || waits_add(waits_fd, scope->keeper.fd) ||
	    (scope->watch && waits_add(waits_fd, mapping_watch_fd(scope->watch))))
		return -errno;
	return 0;
}

int scope_open(struct uprobes *uprobes)
{
	const struct method_config *config = uprobes->config;
	struct scope *scope = xcalloc(1, sizeof(*scope));
	int err;

	uprobes->scope = scope;
	scope->uprobes = uprobes;
	scope->root = config->child ? config->child->pid : config->pid;
	scope->keeper.fd = scope->job_control_fd = -1;
	scope->file_count = uprobes->ranges.count;
	scope->logged = xcalloc(scope->file_count, sizeof(*scope->logged));
	uprobes->skel->bss->held_pid = config->child ? scope->root : 0;
	err = start_keeper(scope) ?: (int)ask(scope, monitor_attach, NULL) ?: open_waits(scope);
	uprobes->is_first_attach = false;
	if (err)
		return refuse_attach(scope, err);
	for (size_t i = 0; i < scope->file_count; i++)
		log_debug("%s gets %s, and its opens are %s", binary_at(scope, i)->path,
			  scope->status->files[i].linking == LINKS_EACH ? "a link for each process"
									: "one link",
			  scope->status->files[i].is_marked ? "held" : "not held");
	if (!config->child || !scope->status->follow_err)
		return 0;
	return step_down(
		config,
		"cannot trace %s (%s), so its children are probed only once they are noticed; allow ptrace, and run bpfprof under no other tracer",
		config->child->path, strerror(-scope->status->follow_err));
}

/* Lists every process, and marks those of the family. */
static void mark_family(struct scope *scope, struct processes *all)
{
	struct pids members = {};

	ask(scope, monitor_list_members, &members);
	family_mark(scope->uprobes->skel, &members, all);
	vec_free(&members);
}

static __u64 cpu_ns_so_far(struct scope *scope)
{
	const struct child *child = scope->uprobes->config->child;
	__u64 forks = scope_forks(scope);
	bool has_all = scope->listed.count && forks == scope->listed_forks;
	__u64 cpu_ns;

	if (!scope->root)
		return machine_busy_ns();
	cpu_ns = has_all ? family_cpu_ns(&scope->listed, &has_all) : 0;
	if (!has_all) {
		scope->listed_forks = forks;
		processes_clear(&scope->listed);
		mark_family(scope, &scope->listed);
		cpu_ns = family_cpu_ns(&scope->listed, &has_all);
	}
	return cpu_ns + (child ? child->cpu_ns : 0);
}

void scope_start(struct scope *scope)
{
	scope->started_ns = clock_now_ns();
	scope->start_cpu_ns = scope->uprobes->config->child ? 0 : cpu_ns_so_far(scope);
	ask(scope, monitor_start, NULL);
}

__u64 scope_cpu_ns(struct scope *scope)
{
	__u64 cpu_ns = cpu_ns_so_far(scope);

	return MAX(cpu_ns, scope->start_cpu_ns) - scope->start_cpu_ns;
}

/* NULL if its probes have missed nothing. */
static char *describe_change(const struct scope *scope, size_t index,
			     const struct file_status *file)
{
	const char *path = binary_at(scope, index)->path;
	double seconds =
		(double)(MAX(file->changed_ns, scope->started_ns) - scope->started_ns) / NS_PER_S;

	if (file->change == BINARY_WRITTEN)
		return xasprintf(
			"%s was opened for writing after %.1f s, so its probes were taken off; later calls are missing",
			path, seconds);
	if (file->change == BINARY_REPLACED)
		return xasprintf(
			"%s was replaced or removed after %.1f s; only processes that run the earlier file are in these figures",
			path, seconds);
	if (!file->unprobed_ns)
		return NULL;
	return xasprintf(
		"%s was opened for writing but not changed, so it is probed again; the calls of %.0f ms are missing",
		path, (double)file->unprobed_ns / NS_PER_MS);
}

static void log_news(struct scope *scope, size_t index)
{
	struct file_status now = scope->status->files[index];
	struct file_status *logged = &scope->logged[index];
	AUTO_FREE char *text = NULL;

	if (now.change != logged->change || now.unprobed_ns != logged->unprobed_ns)
		text = describe_change(scope, index, &now);
	if (text)
		log_warn("%s", text);
	if (now.hidden_readers && !logged->hidden_readers)
		log_warn(
			"a process outside this pid namespace has opened %s, and sees breakpoints if it maps it; check any copy that it has made, and profile by 'pid'",
			binary_at(scope, index)->path);
	*logged = now;
}

static bool has_waiting_tracee(void *context)
{
	return ask(context, monitor_has_waiting_tracee, NULL) > 0;
}

int scope_check_keeper(struct scope *scope)
{
	struct pollfd socket = { scope->keeper.fd, POLLIN, 0 };

	if (!scope->has_lost_keeper && poll(&socket, 1, 0) > 0) {
		scope->has_lost_keeper = true;
		log_error(
			"%s (pid %d) was killed, and the probes went with it; end only bpfprof itself",
			KEEPER_NAME, scope->keeper.pid);
		keeper_end(&scope->keeper);
	}
	return scope->has_lost_keeper ? -EPIPE : 0;
}

int scope_service(struct scope *scope)
{
	struct pollfd job_control = { scope->job_control_fd, POLLIN, 0 };

	for (size_t i = 0; i < scope->file_count; i++)
		log_news(scope, i);
	if (scope->watch)
		mapping_watch_service(scope->watch);
	if (poll(&job_control, 1, 0) > 0)
		job_control_stop_after(scope->root, has_waiting_tracee, scope);
	return scope_check_keeper(scope);
}

static char *describe_remedy(const struct scope *scope)
{
	for (size_t i = 0; i < scope->file_count; i++) {
		const struct file_status *file = &scope->status->files[i];

		if (file->reader)
			return xasprintf(
				"%.*s (pid %d) read %s meanwhile, so profile at another time",
				PROCESS_NAME_SIZE, file->reader_name, file->reader,
				binary_at(scope, i)->path);
	}
	if (scope->status->follow_err == -EBUSY)
		return xstrdup("COMMAND needs ptrace for itself, so use 'pid all'");
	return xstrdup(scope->uprobes->config->child
			       ? "allow ptrace, or use 'pid all'"
			       : "use 'pid all', or start the program as COMMAND");
}

static void note_children(const struct scope *scope, struct notes *notes)
{
	AUTO_FREE char *remedy = describe_remedy(scope);
	struct scope_status status = *scope->status;

	if (status.late)
		notes_add(
			notes, NOTE_LATE_ATTACH,
			"%llu process%s forked during the run and probed only once noticed, so early calls may be missing; %s",
			status.late, status.late == 1 ? " was" : "es were", remedy);
	if (status.missed)
		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"%llu process%s ended before being probed, so all calls there are missing; %s",
			status.missed, status.missed == 1 ? "" : "es", remedy);
	if (status.failed) {
		AUTO_FREE char *why = uprobes_explain(scope->uprobes, status.failed_err);

		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"the calls of %zu child processes are missing, since they could not be probed: %s",
			status.failed, why);
	}
}

void scope_add_notes(struct scope *scope, struct notes *notes)
{
	ask(scope, monitor_sync, NULL);
	note_children(scope, notes);
	for (size_t i = 0; i < scope->file_count; i++) {
		AUTO_FREE char *text = describe_change(scope, i, &scope->status->files[i]);

		if (text)
			notes_add(notes, NOTE_FILE_CHANGED, "%s", text);
		if (scope->status->files[i].static_loader)
			notes_add(
				notes, NOTE_MISSED_PROCESS,
				"process %d has loaded %s by itself, as valgrind does, and could crash on a probe, so its calls are missing",
				scope->status->files[i].static_loader, binary_at(scope, i)->path);
	}
}

int scope_replace(struct scope *scope, size_t link_group, const struct point_range *points)
{
	size_t size = sizeof(struct replacement) + points->count * sizeof(__u32);
	AUTO_FREE struct replacement *replacement = xcalloc(1, size);

	scope->uprobes->link_groups.items[link_group] = *points;
	replacement->link_group = link_group;
	replacement->points = *points;
	for (size_t i = 0; i < points->count; i++)
		replacement->picks[i] = point_range_at(points, i);
	return (int)keeper_call(&scope->keeper, monitor_replace, replacement, size, NULL);
}

void scope_empty(struct scope *scope, const struct indices *link_groups)
{
	AUTO_FREE __u32 *list = xcalloc(link_groups->count + 1, sizeof(*list));

	list[0] = link_groups->count;
	for (size_t i = 0; i < link_groups->count; i++) {
		list[i + 1] = link_groups->items[i];
		scope->uprobes->link_groups.items[list[i + 1]].count = 0;
	}
	keeper_call(&scope->keeper, monitor_empty, list, (list[0] + 1) * sizeof(*list), NULL);
}

size_t scope_backlog(const struct scope *scope)
{
	return closer_backlog(scope->uprobes->closer) +
	       __atomic_load_n(&scope->status->backlog, __ATOMIC_RELAXED);
}

__u64 scope_keeper_cpu_ns(const struct scope *scope)
{
	return __atomic_load_n(&scope->status->cpu_ns, __ATOMIC_RELAXED);
}

void scope_list_processes(struct scope *scope, struct pids *pids)
{
	AUTO(processes_clear) struct processes all = {};

	mark_family(scope, &all);
	vec_for(process, &all) {
		if (process->marked)
			*vec_push(pids) = process->pid;
	}
}

__u64 scope_forks(const struct scope *scope)
{
	return __atomic_load_n(&scope->uprobes->skel->bss->forks, __ATOMIC_RELAXED);
}

size_t scope_list_linked(struct scope *scope, struct pids *pids)
{
	for (size_t i = 0; i < scope->file_count; i++) {
		if (scope->status->files[i].linking == LINKS_EACH) {
			ask(scope, monitor_list_linked, pids);
			break;
		}
	}
	return scope->status->max_linked;
}

bool scope_has_link(struct scope *scope, size_t file, pid_t pid)
{
	struct link_query query = { file, pid };

	return keeper_call(&scope->keeper, monitor_has_link, &query, sizeof(query), NULL) > 0;
}

__u64 scope_held_ns(struct scope *scope)
{
	return scope->status->held_ns;
}

__u64 scope_change_stamp(struct scope *scope)
{
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", scope->root);
	bool changed = false;

	for (size_t i = 0; i < scope->file_count; i++)
		changed |= scope->status->files[i].change != BINARY_SAME;
	if (!changed)
		return 0;
	/* The process itself runs a new build only after an exec. */
	return ((__u64)ask(scope, monitor_stamp_files, NULL) + file_stamp(program)) * 2 + 1;
}

static bool is_file(const struct scope *scope, size_t file, const struct binary *binary)
{
	const struct binary *probed = binary_at(scope, file);

	return !binary || (probed->dev == binary->dev && probed->inode == binary->inode);
}

bool scope_probes_file(struct scope *scope, const struct binary *binary)
{
	for (size_t i = 0; i < scope->file_count; i++) {
		if (scope->status->files[i].linking && is_file(scope, i, binary))
			return true;
	}
	return false;
}

bool scope_had_static_reader(const struct scope *scope, size_t file)
{
	return scope->status->files[file].had_static_reader;
}

void scope_drop_file(struct scope *scope, const struct binary *binary)
{
	for (size_t i = 0; i < scope->file_count; i++) {
		if (is_file(scope, i, binary))
			keeper_call(&scope->keeper, monitor_drop_file, &i, sizeof(i), NULL);
	}
}

void scope_stop(struct scope *scope)
{
	ask(scope, monitor_stop, NULL);
}

void scope_free(struct scope *scope)
{
	keeper_end(&scope->keeper);
	if (scope->watch) {
		mapping_watch_service(scope->watch);
		mapping_watch_free(scope->watch);
	}
	if (scope->job_control_fd >= 0)
		job_control_restore();
	fd_close(&scope->job_control_fd);
	if (scope->status)
		munmap(scope->status, status_bytes(scope));
	processes_clear(&scope->listed);
	free(scope->logged);
	free(scope);
}
