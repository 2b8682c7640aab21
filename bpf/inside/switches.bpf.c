// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sends the stack of a thread that leaves its CPU. That takes microseconds, and a thread can switch
 * 100,000 times a second, so each CPU sends a limited number. Most of a burst is kept for places
 * that seldom wait, as those are what sets a slow call apart.
 */
#include "common/registers.h"
#include "common/task.h"
#include "inside_abi.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define CPU_PERIOD_NS 1000000
#define CPU_BURST 128
#define CPU_BURST_OF_FREQUENT 32
/* A place that waits more often than this is frequent. */
#define PLACE_PERIOD_NS 10000000
#define PLACE_BURST 8
/* A place has several slots, so that one which it shares with a frequent place does not count. */
#define PLACE_BITS 10
#define PLACES (1U << PLACE_BITS)
#define SLOTS_OF_PLACE 3
#define NEW_TASKS 1024
#define TASK_TRACED 0x8

/* Each is when all that has happened so far would have, at one in a period. */
struct limits {
	__u64 cpu_ns;
	__u64 place_ns[PLACES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct limits);
} limits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} stacks SEC(".maps");

const volatile bool has_task_registers;
const volatile __u32 state_in_task; /* or 0 */
const volatile bool follows_all;
__u8 interests[PID_LIMIT];
/* The tasks that followed processes have started. User space enters those that collide here. */
__u64 new_tasks[NEW_TASKS];

static __always_inline __u64 *slot_of_task(__u64 task)
{
	return &new_tasks[mix(task) % NEW_TASKS];
}

static __always_inline bool is_followed(__u64 thread)
{
	__u8 *interest = &interests[(thread >> 32) % PID_LIMIT];
	__u64 task;

	if (!thread || *interest != INTEREST_UNKNOWN)
		return thread && *interest == INTEREST_FOLLOWED;
	if (follows_all)
		return true;
	task = bpf_get_current_task();
	if (*slot_of_task(task) != task)
		return false;
	*interest = INTEREST_FOLLOWED;
	return true;
}

static __always_inline bool take_turn(__u64 *due_ns, __u64 now_ns, __u64 period_ns, __u64 burst)
{
	if (*due_ns > now_ns + burst * period_ns)
		return false;
	*due_ns = (*due_ns > now_ns ? *due_ns : now_ns) + period_ns;
	return true;
}

/* The user stack pointer tells the places of a thread apart, though all wait in one function. */
static __always_inline bool is_rare(struct limits *own, __u64 thread, __u64 now_ns)
{
	__u64 place = has_task_registers
			      ? USER_STACK_POINTER(bpf_task_pt_regs(bpf_get_current_task_btf()))
			      : 0;
	__u64 hash = mix(mix(place) ^ thread);
	bool has_turn = false;

	repeat(i, SLOTS_OF_PLACE) {
		__u64 *due_ns = &own->place_ns[(hash >> i * PLACE_BITS) % PLACES];

		if (take_turn(due_ns, now_ns, PLACE_PERIOD_NS, PLACE_BURST))
			has_turn = true;
		else
			*due_ns = now_ns + (PLACE_BURST + 1ULL) * PLACE_PERIOD_NS;
	}
	return has_turn;
}

/* Patching a new process stops it hundreds of times, at many places. */
static __always_inline bool stops_for_tracer(void)
{
	return has_task_registers && state_in_task &&
	       *(const __u32 *)((const char *)bpf_get_current_task_btf() + state_in_task) &
		       TASK_TRACED;
}

SEC("raw_tp/task_newtask")
int bpfprof__ifork(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 task = ctx->args[0];
	__u64 *slot = slot_of_task(task);

	if (is_followed(current_pid_tgid()))
		*slot = task;
	else if (*slot == task)
		*slot = 0;
	return 0;
}

SEC("raw_tp/sched_switch")
int bpfprof__inside(void *ctx)
{
	__u64 thread = current_pid_tgid();
	struct limits *own = element(&limits, 0);
	__u64 now_ns;
	bool has_priority;

	if (!own || !is_followed(thread))
		return 0;
	now_ns = bpf_ktime_get_ns();
	has_priority = !stops_for_tracer() && is_rare(own, thread, now_ns);
	/* A sample's own time may be raised to keep the order of the buffers. */
	if (take_turn(&own->cpu_ns, now_ns, CPU_PERIOD_NS,
		      has_priority ? CPU_BURST : CPU_BURST_OF_FREQUENT))
		bpf_perf_event_output(ctx, &stacks, BPF_F_CURRENT_CPU, &now_ns, sizeof(now_ns));
	return 0;
}
