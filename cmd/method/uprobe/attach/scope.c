// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/scope.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/job_control.h"
#include "method/uprobe/attach/scope_state.h"

/* A family that forks all the time never stands still. The probes follow it from there on. */
#define FIRST_SEARCHES 3

static int guard_files(struct scope *scope)
{
	vec_for(file, &scope->links.files) {
		const struct binary *binary = file->range->binary;

		binary_guard_open(&file->guard, binary, scope->uprobes->config->pid,
				  scope->monitor_tid);
		if (!file->guard.leased)
			log_debug("%s gives no lease, so a write is seen only afterwards",
				  binary->path);
		if (binary_guard_check(&file->guard) == BINARY_WRITTEN)
			return log_err(
				-ETXTBSY,
				"%s changed while it was being read; try again when it is complete",
				binary->path);
	}
	return 0;
}

static int gather_family(struct scope *scope, struct processes *all)
{
	struct member *root;
	int err = family_add(&scope->links.family, scope->root, &root);

	for (int i = 0; !err && scope->uprobes->config->pid && i < FIRST_SEARCHES; i++) {
		if (!links_add_descendants(&scope->links))
			break;
	}
	return err ?: family_survey(&scope->links.family, all);
}

/* The kernel's return probe would be as dangerous to an outsider, who has not agreed to it. */
static enum linking choose_linking(const struct scope *scope, const struct processes *all,
				   const struct binary *binary)
{
	if (!scope->root)
		return LINKS_EVERYBODY;
	if (uprobes_any_point_has(scope->uprobes, POINT_FAST) || !family_is_recognisable(all) ||
	    !family_is_sole_user(all, binary))
		return LINKS_EACH;
	return LINKS_FAMILY;
}

static int refuse_attach(const struct scope *scope, int err)
{
	AUTO_FREE char *why = uprobes_explain(scope->uprobes, err);

	if (scope->root)
		return log_err(err, "cannot probe pid %d: %s", scope->root, why);
	return log_err(err, "cannot attach the probes: %s", why);
}

static int attach_files(struct scope *scope)
{
	AUTO(processes_clear) struct processes all = {};
	AUTO_LOCK(&scope->lock);
	int err = guard_files(scope);

	if (err)
		return err;
	err = scope->root ? gather_family(scope, &all) : 0;
	vec_for(file, &scope->links.files) {
		enum linking linking = choose_linking(scope, &all, file->range->binary);

		log_debug("%s gets %s", file->range->binary->path,
			  linking == LINKS_EACH ? "a link for each process" : "one link");
		err = err ?: links_attach_file(&scope->links, file, linking);
	}
	scope->uprobes->is_first_attach = false;
	return err ? refuse_attach(scope, err) : 0;
}

static void wake_monitor(const struct scope *scope)
{
	pthread_kill(scope->monitor, SIGIO);
}

int scope_open(struct uprobes *uprobes)
{
	const struct method_config *config = uprobes->config;
	struct scope *scope = xcalloc(1, sizeof(*scope));
	int err;

	uprobes->scope = scope;
	scope->uprobes = uprobes;
	scope->root = config->child ? config->child->pid : config->pid;
	scope->sigio_fd = scope->job_control_fd = -1;
	pthread_mutex_init(&scope->lock, NULL);
	sem_init(&scope->monitor_ready, 0, 0);
	links_init(&scope->links, uprobes);
	uprobes->skel->bss->held_pid = config->child ? scope->root : 0;
	err = monitor_start(scope);
	err = err ? refuse_attach(scope, err) : attach_files(scope);
	if (err)
		return err;
	if (links_find(&scope->links, LINKS_EACH))
		err = children_follow(scope);
	pthread_mutex_lock(&scope->lock);
	scope->attached = true;
	pthread_mutex_unlock(&scope->lock);
	wake_monitor(scope);
	if (!err || !config->child)
		return 0;
	return step_down(
		config,
		"cannot trace %s (%s), so its children are probed only once they are noticed; allow ptrace, and run bpfprof under no other tracer",
		config->child->path, strerror(-err));
}

static __u64 cpu_ns_so_far(struct scope *scope)
{
	const struct child *child = scope->uprobes->config->child;
	AUTO(processes_clear) struct processes all = {};

	if (!scope->root)
		return machine_busy_ns();
	family_survey(&scope->links.family, &all);
	return family_cpu_ns(&all) + (child ? child->cpu_ns : 0);
}

void scope_start(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	scope->started_ns = clock_now_ns();
	scope->start_cpu_ns = scope->uprobes->config->child ? 0 : cpu_ns_so_far(scope);
	scope->late.forks_before = scope->late.forks_searched;
	scope->late.found = 0;
}

__u64 scope_cpu_ns(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	return MAX(cpu_ns_so_far(scope), scope->start_cpu_ns) - scope->start_cpu_ns;
}

static char *describe_change(const struct scope *scope, const struct probed_file *file)
{
	const char *path = file->range->binary->path;
	double seconds =
		(double)(MAX(file->changed_ns, scope->started_ns) - scope->started_ns) / NS_PER_S;

	if (file->change == BINARY_WRITTEN)
		return xasprintf(
			"%s was opened for writing after %.1f s, so its probes were taken off; later calls are missing",
			path, seconds);
	return xasprintf(
		"%s was replaced or removed after %.1f s; only processes that run the earlier file are in these figures",
		path, seconds);
}

void scope_service(struct scope *scope)
{
	struct notes news = {};

	/* The monitor must not wait for stderr. */
	pthread_mutex_lock(&scope->lock);
	vec_for(file, &scope->links.files) {
		if (file->logged != file->change)
			*vec_push(&news) = (struct note){ .text = describe_change(scope, file) };
		file->logged = file->change;
	}
	pthread_mutex_unlock(&scope->lock);
	vec_for(note, &news)
		log_warn("%s", note->text);
	notes_clear(&news);
}

void scope_add_notes(struct scope *scope, struct notes *notes)
{
	AUTO_LOCK(&scope->lock);

	children_add_notes(scope, notes);
	if (scope->links.failed) {
		AUTO_FREE char *why = uprobes_explain(scope->uprobes, scope->links.failed_err);

		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"the calls of %zu child processes are missing, since they could not be probed: %s",
			scope->links.failed, why);
	}
	vec_for(file, &scope->links.files) {
		AUTO_FREE char *text = file->change ? describe_change(scope, file) : NULL;

		if (text)
			notes_add(notes, NOTE_FILE_CHANGED, "%s", text);
	}
}

int scope_replace(struct scope *scope, size_t bundle, const struct point_range *points)
{
	AUTO_LOCK(&scope->lock);

	return links_replace(&scope->links, bundle, points);
}

void scope_list_threads(struct scope *scope, struct pids *threads)
{
	AUTO_LOCK(&scope->lock);

	vec_for(member, &scope->links.family.members)
		process_list_threads(member->pid, threads);
}

void scope_list_processes(struct scope *scope, struct pids *pids)
{
	AUTO(processes_clear) struct processes all = {};
	AUTO_LOCK(&scope->lock);

	family_survey(&scope->links.family, &all);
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
	AUTO_LOCK(&scope->lock);

	if (!links_find(&scope->links, LINKS_EACH))
		return 0;
	vec_for(member, &scope->links.family.members)
		*vec_push(pids) = member->pid;
	return scope->links.family.most_members;
}

__u64 scope_held_ns(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	return scope->held_ns;
}

__u64 scope_change_stamp(struct scope *scope)
{
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", scope->root);
	AUTO_LOCK(&scope->lock);
	bool changed = false;
	__u64 stamp = 0;

	vec_for(file, &scope->links.files) {
		changed |= file->change != BINARY_SAME;
		stamp = 31 * stamp + (file->change ? binary_guard_stamp(&file->guard) : 0);
	}
	/* The process itself runs a new build only after an exec. */
	return changed ? (stamp + file_stamp(program)) * 2 + 1 : 0;
}

static struct probed_file *find_probed(const struct scope *scope, const struct binary *binary)
{
	vec_for(file, &scope->links.files) {
		const struct binary *probed = file->range->binary;

		if (file->linking &&
		    (!binary || (probed->dev == binary->dev && probed->inode == binary->inode)))
			return file;
	}
	return NULL;
}

bool scope_probes_file(struct scope *scope, const struct binary *binary)
{
	AUTO_LOCK(&scope->lock);

	return find_probed(scope, binary);
}

void scope_drop_file(struct scope *scope, const struct binary *binary)
{
	AUTO_LOCK(&scope->lock);
	struct probed_file *file = find_probed(scope, binary);

	if (file)
		links_drop_file(&scope->links, file);
}

void scope_stop(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	if (scope->attached && !scope->stopped) {
		monitor_check_files(scope);
		scope->late.forks_searched = scope_forks(scope);
	}
	scope->stopped = true;
	links_close(&scope->links);
}

void scope_free(struct scope *scope)
{
	scope_stop(scope);
	if (scope->monitor_tid) {
		__atomic_store_n(&scope->ending, true, __ATOMIC_RELEASE);
		wake_monitor(scope);
		pthread_join(scope->monitor, NULL);
	}
	if (scope->follower)
		follower_free(scope->follower);
	if (scope->uprobes->config->child)
		job_control_restore();
	links_clear(&scope->links);
	ring_buffer__free(scope->wake_ups);
	fd_close(&scope->sigio_fd);
	fd_close(&scope->job_control_fd);
	sem_destroy(&scope->monitor_ready);
	pthread_mutex_destroy(&scope->lock);
	free(scope);
}
