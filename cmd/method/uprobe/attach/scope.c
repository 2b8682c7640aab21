// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Others wait for what happens here: a writer for the probes to come off, an outsider for the
 * family's link to go. So it runs on a thread of its own, the monitor, which never waits for
 * output.
 */
#include "method/uprobe/attach/scope.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "method/uprobe/attach/follower.h"
#include "host/job_control.h"
#include "method/uprobe/attach/links.h"
#include "uprobe.skel.h"

#define MONITOR_PERIOD_MS 250
/* Searching /proc for new children may take one part in this many of the time. */
#define SEARCH_SHARE 10
#define SEARCH_FREE_NS (2 * NS_PER_MS)
/* A family that forks all the time never stands still. The probes follow it from there on. */
#define FIRST_SEARCHES 3

enum {
	WAIT_SIGIO, /* a writer waits, or the monitor is to end */
	WAIT_PROBES,
	WAIT_JOB_CONTROL,
	WAIT_FILES,
};

/* Children that are found by searching /proc, because nothing holds them at their start. */
struct late_children {
	bool searching;
	__u64 next_search_ns;
	__u64 forks_before; /* these need not be found */
	__u64 forks_searched; /* these have been looked for */
	size_t found;
};

struct scope {
	struct uprobes *uprobes;
	pid_t root; /* 0 for `pid all` */
	__u64 started_ns;
	__u64 start_cpu_ns;
	struct follower *follower;
	struct ring_buffer *wake_ups;
	int sigio_fd;
	int job_control_fd;
	pthread_t monitor;
	pid_t monitor_tid;
	sem_t monitor_ready;

	pthread_mutex_t lock; /* of what follows, against the monitor and the follower */
	struct links links;
	struct late_children late;
	bool attached;
	bool stopped;
	bool ending;
	__u64 held_ns;
};

static __u64 forks_so_far(const struct scope *scope)
{
	return __atomic_load_n(&scope->uprobes->skel->bss->forks, __ATOMIC_RELAXED);
}

static void on_process_held(void *context, pid_t pid)
{
	__u64 start_ns = clock_now_ns();
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	if (!scope->stopped && links_add_process(&scope->links, pid))
		scope->held_ns += clock_now_ns() - start_ns;
}

static void on_process_gone(void *context, pid_t pid)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);
	struct member *member = family_find(&scope->links.family, pid);

	if (member)
		family_remove(&scope->links.family, member);
}

/* The old links still fire for the process, so each call would count twice until they are closed.
 */
static void on_process_renewed(void *context, pid_t pid)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);
	struct member *member = family_find(&scope->links.family, pid);

	if (member)
		family_remove(&scope->links.family, member);
	closer_wait(scope->uprobes->closer);
	if (!scope->stopped)
		links_add_process(&scope->links, pid);
}

static void list_members(void *context, struct pids *pids)
{
	struct scope *scope = context;
	AUTO_LOCK(&scope->lock);

	if (forks_so_far(scope))
		links_add_descendants(&scope->links);
	vec_for(member, &scope->links.family.members)
		*vec_push(pids) = member->pid;
}

static void begin_searching(struct scope *scope)
{
	AUTO_LOCK(&scope->lock);

	scope->uprobes->skel->bss->reports_forks = true;
	links_add_descendants(&scope->links);
	scope->late =
		(struct late_children){ .searching = true, .forks_before = forks_so_far(scope) };
}

/* Sees to it that new children get links. An error says why those of COMMAND will get them late. */
static int follow_children(struct scope *scope)
{
	struct follower_hooks hooks = {
		.list = list_members,
		.present = on_process_held,
		.renewed = on_process_renewed,
		.gone = on_process_gone,
		.context = scope,
	};
	int err = 0;

	if (scope->follower || scope->late.searching)
		return 0;
	if (scope->uprobes->config->child)
		err = follower_start(scope->root, &hooks, &scope->follower);
	if (!scope->follower)
		begin_searching(scope);
	return err;
}

/* Returns in how many milliseconds it wants to run again. */
static int search_for_children(struct scope *scope)
{
	struct late_children *late = &scope->late;
	__u64 forks = forks_so_far(scope);
	__u64 start_ns = clock_now_ns();
	__u64 spent_ns;

	if (!late->searching || forks == late->forks_searched)
		return MONITOR_PERIOD_MS;
	if (start_ns < late->next_search_ns)
		return (int)MIN((late->next_search_ns - start_ns) / NS_PER_MS + 1,
				MONITOR_PERIOD_MS);
	late->found += links_add_descendants(&scope->links);
	late->forks_searched = forks;
	spent_ns = clock_now_ns() - start_ns;
	late->next_search_ns = spent_ns < SEARCH_FREE_NS ? 0 : start_ns + SEARCH_SHARE * spent_ns;
	return MONITOR_PERIOD_MS;
}

static void check_files(struct scope *scope)
{
	vec_for(file, &scope->links.files) {
		enum binary_change change = file->change == BINARY_WRITTEN
						    ? file->change
						    : binary_guard_check(&file->guard);

		if (change == BINARY_WRITTEN && (file->linking || file->guard.leased))
			links_drop_file(&scope->links, file);
		if (change > file->change && !scope->stopped) {
			file->change = change;
			file->changed_ns = clock_now_ns();
		}
	}
}

/* Sets `waits` and `timeout_ms`. Returns whether an outsider has met the family's link. */
static bool keep_up(struct scope *scope, struct pollfd *waits, int *timeout_ms)
{
	AUTO_LOCK(&scope->lock);

	*timeout_ms = MONITOR_PERIOD_MS;
	if (!scope->attached)
		return false;
	check_files(scope);
	for (size_t i = 0; i < scope->links.files.count; i++)
		waits[WAIT_FILES + i].fd =
			scope->stopped ? -1 : scope->links.files.items[i].guard.inotify_fd;
	if (scope->stopped)
		return false;
	if (!scope->follower)
		family_remove_ended(&scope->links.family);
	*timeout_ms = search_for_children(scope);
	if (!scope->uprobes->skel->bss->outsider_hits || !links_find(&scope->links, LINKS_FAMILY))
		return false;
	links_begin_handover(&scope->links);
	return true;
}

static void finish_handover(struct scope *scope)
{
	follow_children(scope);
	pthread_mutex_lock(&scope->lock);
	links_end_handover(&scope->links);
	pthread_mutex_unlock(&scope->lock);
}

static void *keep(void *context)
{
	struct scope *scope = context;
	size_t count = WAIT_FILES + scope->links.files.count;
	AUTO_FREE struct pollfd *waits = xcalloc(count, sizeof(*waits));
	struct signalfd_siginfo signal;
	int timeout_ms = MONITOR_PERIOD_MS;

	for (size_t i = 0; i < count; i++)
		waits[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	waits[WAIT_SIGIO].fd = scope->sigio_fd;
	waits[WAIT_PROBES].fd = ring_buffer__epoll_fd(scope->wake_ups);
	waits[WAIT_JOB_CONTROL].fd = scope->job_control_fd;
	scope->monitor_tid = gettid();
	sem_post(&scope->monitor_ready);
	while (!__atomic_load_n(&scope->ending, __ATOMIC_ACQUIRE)) {
		if (keep_up(scope, waits, &timeout_ms))
			finish_handover(scope);
		poll(waits, count, timeout_ms);
		while (read(scope->sigio_fd, &signal, sizeof(signal)) > 0)
			;
		ring_buffer__consume(scope->wake_ups);
		if (waits[WAIT_JOB_CONTROL].revents)
			job_control_stop_after(scope->root);
	}
	return NULL;
}

static int ignore_wake_up(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

static int start_monitor(struct scope *scope)
{
	sigset_t sigio;
	int err;

	sigemptyset(&sigio);
	sigaddset(&sigio, SIGIO);
	scope->sigio_fd = signalfd(-1, &sigio, SFD_NONBLOCK | SFD_CLOEXEC);
	if (scope->sigio_fd < 0)
		return -errno;
	scope->wake_ups = ring_buffer__new(bpf_map__fd(scope->uprobes->skel->maps.wake_ups),
					   ignore_wake_up, NULL, NULL);
	if (!scope->wake_ups)
		return -errno;
	if (scope->uprobes->config->child) {
		scope->job_control_fd = job_control_defer();
		if (scope->job_control_fd < 0)
			return scope->job_control_fd;
	}
	err = thread_start(&scope->monitor, keep, scope);
	while (!err && sem_wait(&scope->monitor_ready) && errno == EINTR)
		;
	return err;
}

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
	err = start_monitor(scope);
	err = err ? refuse_attach(scope, err) : attach_files(scope);
	if (err)
		return err;
	if (links_find(&scope->links, LINKS_EACH))
		err = follow_children(scope);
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

static void note_late_children(const struct scope *scope, struct notes *notes)
{
	const struct late_children *late = &scope->late;
	__u64 forks = MAX(late->forks_searched, late->forks_before) - late->forks_before;
	const char *remedy = scope->uprobes->config->child
				     ? "allow ptrace, or use 'pid all'"
				     : "use 'pid all', or start the program as COMMAND";

	if (late->found)
		notes_add(
			notes, NOTE_LATE_ATTACH,
			"%zu process%s forked during the run and probed only once noticed, so early calls may be missing; %s",
			late->found, late->found == 1 ? " was" : "es were", remedy);
	if (late->searching && forks > late->found)
		notes_add(
			notes, NOTE_MISSED_PROCESS,
			"%llu process%s ended before being probed, so all calls there are missing; %s",
			forks - late->found, forks - late->found == 1 ? "" : "es", remedy);
}

void scope_add_notes(struct scope *scope, struct notes *notes)
{
	AUTO_LOCK(&scope->lock);

	note_late_children(scope, notes);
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

void scope_list_linked(struct scope *scope, struct pids *pids)
{
	AUTO_LOCK(&scope->lock);

	if (!links_find(&scope->links, LINKS_EACH))
		return;
	vec_for(member, &scope->links.family.members)
		*vec_push(pids) = member->pid;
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
		check_files(scope);
		scope->late.forks_searched = forks_so_far(scope);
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
