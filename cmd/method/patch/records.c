// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The ring in which the hook leaves a record for each traced call, in the order of their ends. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/patch/state.h"

/* A thread that was stopped or killed while it wrote a record must not hold up all later ones. */
#define MAX_WAIT_NS NS_PER_S
/* Memory that has been read goes back to the kernel in such pieces, of which the ring has many. */
#define PIECE_BYTES (1U << 20)

__u64 patch_records_head(const struct patcher *self)
{
	__u64 head = __atomic_load_n(&self->memory.shared->record_head, __ATOMIC_ACQUIRE);

	return self->reader.next +
	       MIN(growth(self->reader.next, head), patcher_settings(self)->record_count);
}

static __u32 place_of(const struct hook_settings *settings, __u64 number)
{
	return settings->records_at +
	       (number & (settings->record_count - 1)) * settings->record_size;
}

static void advance(struct patcher *self)
{
	const struct hook_settings *settings = patcher_settings(self);
	__u32 piece = PIECE_BYTES / settings->record_size;

	self->reader.waited_since_ns = 0;
	if (++self->reader.next & (piece - 1))
		return;
	fallocate(self->memory.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  place_of(settings, self->reader.next - piece), PIECE_BYTES);
	__atomic_store_n(&self->memory.shared->record_tail, self->reader.next, __ATOMIC_RELEASE);
}

/* A record may be from before an exec, which has given the process another name. */
static void set_thread(struct patcher *self, const struct hook_record *sent, __u64 now_ns,
		       struct record *record)
{
	struct hooked_process *process = sent->chunk < patcher_settings(self)->chunk_count
						 ? self->processes.of_chunk[sent->chunk]
						 : NULL;
	const struct known_thread *thread =
		process ? hooked_thread(process, sent->tid, now_ns) : NULL;
	const char *given;

	if (!thread)
		return;
	given = hook_memory_owner(&self->memory, sent->chunk)->comm;
	record->has_thread = process->pid && thread->tid;
	record->pid = process->pid;
	record->tid = thread->tid;
	memcpy(record->comm,
	       strncmp(given, process->given_comm, PROCESS_NAME_SIZE - 1) ? given : thread->comm,
	       PROCESS_NAME_SIZE - 1);
}

static bool pass_on(struct patcher *self, const struct hook_record *sent, __u64 now_ns,
		    record_visitor *visit, void *context)
{
	int time = metric_set_find(&self->config->metrics, "time");
	struct call_args args;
	struct record record = {
		.target = self->patches.funcs.items[sent->func].target,
		.start_ns = ticks_to_time(&self->ticks, sent->start),
		.end_ns = ticks_to_time(&self->ticks, sent->end),
		.ret = result_as_number(sent->ret),
		.has_ret = sent->has_ret,
		.has_cpu = sent->cpu != NO_CPU,
		.cpu = sent->cpu,
		.valid = 1U << time,
	};

	if (sent->gap)
		record.gap_ns =
			record.start_ns - ticks_to_time(&self->ticks, sent->start - sent->gap);
	record.values[time] = sent->cost_ns;
	set_thread(self, sent, now_ns, &record);
	args.valid = args.faulted = 0;
	for (size_t i = 0; i < self->config->args.count; i++) {
		args.values[i] = sent->args[i];
		args.valid |= (__u32)patch_arg_value(self, sent->func, i, &args.values[i]) << i;
	}
	return visit(context, &record, &args);
}

static bool drain(struct method *method, record_visitor *visit, void *context)
{
	struct patcher *self = (struct patcher *)method;
	const struct hook_settings *settings = patcher_settings(self);
	struct record_reader *reader = &self->reader;
	__u64 head = patch_records_head(self);
	__u64 now_ns = clock_now_ns();

	if (head == reader->next)
		return true;
	ticks_pair(&self->ticks);
	hooked_update(&self->processes);
	for (; reader->next < head; advance(self)) {
		const struct hook_record *shared =
			hook_memory_at(&self->memory, place_of(settings, reader->next));
		struct hook_record sent;

		if (__atomic_load_n(&shared->number, __ATOMIC_ACQUIRE) != reader->next + 1) {
			reader->waited_since_ns = reader->waited_since_ns ?: now_ns;
			if (!self->is_stopped && now_ns < reader->waited_since_ns + MAX_WAIT_NS)
				return false;
			reader->totals.dropped++;
			continue;
		}
		memcpy(&sent, shared, settings->record_size);
		if (sent.func >= settings->func_count)
			continue;
		if (!pass_on(self, &sent, now_ns, visit, context))
			return false;
		reader->totals.written++;
	}
	return true;
}

static struct record_totals totals(const struct method *method)
{
	const struct patcher *self = (const struct patcher *)method;
	struct record_totals sums = self->reader.totals;

	sums.dropped += self->memory.shared->records_dropped;
	return sums;
}

const struct method_record_ops patch_record_ops = { drain, totals };
