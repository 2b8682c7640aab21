// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What happens to a file's probes when it is opened for writing, or its path names another. */
#include <errno.h>

#include "base/clock.h"
#include "method/uprobe/attach/monitor_state.h"

/* Only a marked file tells when its writer has closed it. */
#define WRITER_POLL_MS 5

static void report(const struct monitor *monitor, struct probed_file *file,
		   enum binary_change change)
{
	if (change <= file->status->change || monitor->stopped)
		return;
	file->status->changed_ns = file->awaited_ns ?: clock_now_ns();
	file->status->change = change;
}

int file_events_start(struct monitor *monitor)
{
	vec_for(file, &monitor->links.files) {
		if (binary_guard_open(&file->guard, file->binary, monitor->uprobes->config->pid))
			continue;
		report(monitor, file, BINARY_WRITTEN);
		return -ETXTBSY;
	}
	return 0;
}

void file_events_drop(struct monitor *monitor, struct probed_file *file)
{
	links_drop_file(&monitor->links, file);
	binary_guard_release(&file->guard);
	opens_unmark(monitor->opens, file - monitor->links.files.items);
	file->status->is_marked = false;
	file->readers.count = file->starting.count = 0;
	file->awaited_ns = 0;
}

static void let_writer_in(struct monitor *monitor, struct probed_file *file)
{
	__u64 now_ns = clock_now_ns();

	if (monitor->stopped || !file->guard.leased) {
		report(monitor, file, BINARY_WRITTEN);
		file_events_drop(monitor, file);
		return;
	}
	file->awaited_ns = now_ns;
	/* The kernel lets nobody write a program that runs, and its mark shows the next start. */
	file->may_have_run = file->binary->is_library || !file->status->is_marked;
	file->starting.count = 0;
	links_drop_file(&monitor->links, file);
	binary_guard_pause(&file->guard);
}

static bool has_waited_long(const struct probed_file *file)
{
	return clock_now_ns() - file->awaited_ns > MONITOR_PERIOD_MS * NS_PER_MS;
}

static void await_writer(struct monitor *monitor, struct probed_file *file)
{
	int err = binary_guard_resume(&file->guard);

	if (err == -EAGAIN) {
		file->may_have_run |= file->starting.count != 0;
		if (has_waited_long(file))
			report(monitor, file, BINARY_WRITTEN);
		return;
	}
	if (err) {
		report(monitor, file, BINARY_WRITTEN);
		file_events_drop(monitor, file);
		return;
	}
	if (file->may_have_run)
		file->status->unprobed_ns += clock_now_ns() - file->awaited_ns;
	file->status->change = BINARY_SAME;
	file->awaited_ns = 0;
	file->wants_links = true;
}

void file_events_check(struct monitor *monitor)
{
	vec_for(file, &monitor->links.files) {
		enum binary_change change;

		if (file->awaited_ns)
			await_writer(monitor, file);
		if (!file->wants_links && !file->guard.leased)
			continue;
		change = binary_guard_check(&file->guard);
		if (change == BINARY_WRITTEN)
			let_writer_in(monitor, file);
		else
			report(monitor, file, change);
	}
}

int file_events_timeout_ms(const struct monitor *monitor)
{
	vec_for(file, &monitor->links.files) {
		if (file->awaited_ns && !has_waited_long(file))
			return WRITER_POLL_MS;
	}
	return MONITOR_PERIOD_MS;
}

void file_events_stop(struct monitor *monitor)
{
	file_events_check(monitor);
	vec_for(file, &monitor->links.files) {
		if (file->awaited_ns)
			report(monitor, file, BINARY_WRITTEN);
		file->awaited_ns = 0;
	}
}
