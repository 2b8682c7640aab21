// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/stack/stacks.h"

#include <fnmatch.h>
#include <linux/bpf.h>
#include <sys/stat.h>

#include "base/clock.h"

/* The call of a trampoline returns to within so many bytes of its function's start. */
#define PATCH_SITE_BYTES 16

/* A thread's registers in one frame. */
struct cursor {
	const struct user_stack *stack;
	__u64 bottom; /* the address of the stack's first byte */
	__u64 pc;
	bool is_return_address; /* so the call is the instruction before it */
	__u64 registers[REGISTER_COUNT];
	__u64 known; /* a bit for each */
};

static struct cursor cursor_of(const struct user_stack *stack)
{
	struct cursor cursor = { .stack = stack, .known = ~0ULL };

#ifdef __x86_64__
	static const int numbers[REGISTER_COUNT] = { 0, 3, 2,  1,  4,  5,  6,  7, 16,
						     8, 9, 10, 11, 12, 13, 14, 15 };

	for (size_t i = 0; i < REGISTER_COUNT; i++)
		cursor.registers[numbers[i]] = stack->registers[i];
	cursor.pc = cursor.registers[REGISTER_RETURN];
#else
	memcpy(cursor.registers, stack->registers, sizeof(cursor.registers));
	cursor.pc = stack->registers[REGISTER_COUNT];
#endif
	cursor.bottom = cursor.registers[REGISTER_STACK];
	cursor.is_return_address = stack->start == START_RETURNED;
	return cursor;
}

static bool load_word(const struct cursor *cursor, __u64 address, __u64 *value)
{
	const struct user_stack *stack = cursor->stack;
	const struct stack_rest *rest = stack->rest;
	__u64 at = address - cursor->bottom;

	if (at <= stack->size && stack->size - at >= sizeof(*value)) {
		memcpy(value, stack->bytes + at, sizeof(*value));
		return true;
	}
	if (!rest)
		return false;
	at = address - rest->address;
	if (at >= sizeof(rest->pages) || at % sizeof(*value) ||
	    !(rest->present >> at / STACK_PAGE_BYTES & 1))
		return false;
	memcpy(value, (const char *)rest->pages + at, sizeof(*value));
	return true;
}

static bool apply(const struct cursor *cursor, const struct unwind_rule *rule, __u64 cfa,
		  __u64 *value)
{
	if (rule->base == RULE_UNKNOWN || (rule->base >= 0 && !(cursor->known >> rule->base & 1)))
		return false;
	*value = (rule->base == RULE_CFA ? cfa : cursor->registers[rule->base]) + rule->offset;
	return !rule->loads || load_word(cursor, *value, value);
}

/* Moves to the caller. False if that takes more of the stack than was copied. */
static bool step(struct cursor *cursor, const struct unwind_rules *rules)
{
	struct cursor caller = *cursor;
	__u64 cfa;

	if (!apply(cursor, &rules->cfa, 0, &cfa))
		return false;
	caller.known = 0;
	for (int i = 0; i < REGISTER_COUNT; i++) {
		const struct unwind_rule *rule = &rules->registers[i];
		/* In an epilogue, gcc's rules still give the slot of a register that was popped. */
		bool is_popped = PUSHED_BY_CALL && rule->base == RULE_CFA && rule->loads &&
				 cursor->known >> i & 1 && cfa >= cursor->bottom + PUSHED_BY_CALL &&
				 cfa + rule->offset < cursor->bottom;

		caller.known |= (__u64)(is_popped || apply(cursor, rule, cfa, &caller.registers[i]))
				<< i;
	}
	caller.pc = caller.registers[REGISTER_RETURN] & USER_ADDRESS_MASK;
	caller.is_return_address = !rules->is_signal_frame;
	if (!(caller.known >> REGISTER_RETURN & 1) ||
	    (caller.pc == cursor->pc && cfa == cursor->registers[REGISTER_STACK]))
		return false;
	*cursor = caller;
	return true;
}

static const struct code_place *look_up(struct stacks *stacks, pid_t pid, __u64 time_ns,
					__u64 address)
{
	const struct mapped_file *mapped = spaces_find(&stacks->spaces, pid, time_ns, address);

	return mapped ? code_files_look_up(&stacks->files, mapped, pid, address) : NULL;
}

/*
 * The loader's entry point has no unwind rules. It calls the constructors with the frame pointer
 * still 0, as the kernel left it.
 */
static bool is_first_frame(const struct cursor *cursor, const struct code_place *place)
{
	return place && place->binary && cursor->is_return_address &&
	       cursor->stack->trusts_frame_pointers && cursor->known >> REGISTER_FRAME & 1 &&
	       !cursor->registers[REGISTER_FRAME];
}

bool user_stack_parse(struct user_stack *stack, const __u64 *words)
{
	const __u64 *copy = words + 1 + __builtin_popcountll(STACK_REGISTER_MASK);

	if (*words != PERF_SAMPLE_REGS_ABI_64)
		return false;
	stack->registers = words + 1;
	stack->bytes = (const char *)(copy + 1);
	stack->size = *copy ? copy[1 + *copy / sizeof(*copy)] : 0;
	return true;
}

/*
 * On arm64 a leaf function may keep its return address in a register, and leave the frame pointer
 * to its caller. Once a function without rules has made a call, the register points into itself.
 */
static bool returns_by_register(struct stacks *stacks, const struct cursor *cursor)
{
	__u64 link = cursor->registers[REGISTER_RETURN] & USER_ADDRESS_MASK;
	const struct code_place *place;
	__u64 saved = 0;

	if (PUSHED_BY_CALL || cursor->is_return_address)
		return false;
	load_word(cursor, cursor->registers[REGISTER_FRAME] + sizeof(saved), &saved);
	place = look_up(stacks, cursor->stack->pid, cursor->stack->time_ns, link - 1);
	return place && place->has_rules && link != (saved & USER_ADDRESS_MASK);
}

/*
 * On arm64 a guessed step leaves the stack pointer unknown. A function that has saved the frame
 * pointer has pointed it at that place, which gives its frame's address instead.
 */
static struct unwind_rules without_stack_pointer(struct unwind_rules rules)
{
	const struct unwind_rule *saved = &rules.registers[REGISTER_FRAME];

	if (!PUSHED_BY_CALL && rules.cfa.base == REGISTER_STACK)
		rules.cfa = (struct unwind_rule){ -saved->offset,
						  saved->base == RULE_CFA && saved->loads
							  ? REGISTER_FRAME
							  : RULE_UNKNOWN,
						  false };
	return rules;
}

bool stacks_walk_user(struct stacks *stacks, const struct user_stack *stack, frame_visitor *visit,
		      void *context)
{
	struct unwind_rules rules = unwind_rules_without_frame();
	struct cursor cursor = cursor_of(stack);
	bool has_guessed = false;
	bool was_guess = false;

	if (stack->start == START_AT_RET && !step(&cursor, &rules))
		return false;
	while (cursor.pc) {
		const struct code_place *place = look_up(stacks, stack->pid, stack->time_ns,
							 cursor.pc - cursor.is_return_address);
		bool is_guess = !place || !place->has_rules;

		if ((!place && !stack->trusts_frame_pointers) || !visit(context, place))
			return false;
		if (is_guess ? is_first_frame(&cursor, place) && !has_guessed
			     : place->rules.is_outermost)
			return true;
		if (!is_guess)
			rules = was_guess ? without_stack_pointer(place->rules) : place->rules;
		else if (!stack->trusts_frame_pointers)
			return false;
		else
			rules = returns_by_register(stacks, &cursor)
					? unwind_rules_without_frame()
					: unwind_rules_of_frame_pointer();
		has_guessed |= was_guess = is_guess;
		if (!step(&cursor, &rules))
			return false;
	}
	return !has_guessed;
}

bool stacks_add_place(struct stacks *stacks, const struct code_place *place,
		      struct stack_frames *frames)
{
	if (frames->count >= STACK_MAX_FRAMES)
		return false;
	if (!place) {
		vec_push(frames)->name = names_intern(&stacks->files.names, STACK_JIT);
		return true;
	}
	vec_for(frame, &place->frames)
		*vec_push(frames) = *frame;
	return true;
}

struct frame_list {
	struct stacks *stacks;
	struct stack_frames *frames;
};

static bool add_frames(void *context, const struct code_place *place)
{
	struct frame_list *list = context;

	return stacks_add_place(list->stacks, place, list->frames);
}

void stacks_add_user(struct stacks *stacks, const struct user_stack *stack,
		     struct stack_frames *frames)
{
	if (!stacks_walk_user(stacks, stack, add_frames, &(struct frame_list){ stacks, frames }))
		vec_push(frames)->name = names_intern(&stacks->files.names, STACK_TRUNCATED);
}

static struct stack_frame caller_frame(struct stacks *stacks, const char *function, __u64 offset,
				       const char *source)
{
	AUTO_FREE char *name = xasprintf("%s+0x%llx", function, offset);

	return (struct stack_frame){ names_intern(&stacks->files.names, name), source, false };
}

/* Another build may have been copied over the file since the call. */
static bool is_same_build(const struct code_place *place, __u64 time_ns,
			  const struct user_caller *caller)
{
	__u64 called_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns() + time_ns;
	struct stat now;

	if (!place->binary)
		return true;
	if (fstat(place->binary->fd, &now))
		return false;
	if (!caller->seconds && !caller->nanoseconds)
		return now.st_ctim.tv_sec * NS_PER_S + now.st_ctim.tv_nsec <= called_ns;
	return (__u64)now.st_mtim.tv_sec == caller->seconds &&
	       (__u64)now.st_mtim.tv_nsec == caller->nanoseconds;
}

struct stack_frame stacks_user_caller(struct stacks *stacks, pid_t pid, __u64 time_ns,
				      const struct user_caller *caller)
{
	const struct code_place *place = look_up(stacks, pid, time_ns, caller->address - 1);

	if (!place || !is_same_build(place, time_ns, caller))
		return (struct stack_frame){};
	return caller_frame(stacks, place->frames.items[place->frames.count - 1].name,
			    place->into_function + 1, place->frames.items->source);
}

static const struct ksym *kernel_symbol(struct stacks *stacks, __u64 return_address)
{
	/* By the first stack, the probes' own programs are among the symbols. */
	if (!stacks->has_read_ksyms)
		ksyms_read(KSYMS_PATH, &stacks->ksyms);
	stacks->has_read_ksyms = true;
	return ksyms_at(&stacks->ksyms, return_address - 1);
}

static bool is_trampoline(const struct ksym *symbol)
{
	return !strncmp(symbol->name, "bpf_trampoline_", strlen("bpf_trampoline_"));
}

static bool is_bpf_program(const struct ksym *symbol)
{
	return !fnmatch("bpf_prog_????????????????*", symbol->name, 0) &&
	       strspn(symbol->name + strlen("bpf_prog_"), "0123456789abcdef") == 2 * BPF_TAG_SIZE;
}

/*
 * The place of the first address from `from` on that is a real call, or `count`. The stack begins
 * in the probe. Each probed function on it has also called its trampoline, which has called the
 * rest of that function.
 */
static size_t next_call(struct stacks *stacks, const __u64 *addresses, size_t count, size_t from)
{
	bool in_probe = !from;
	bool after_probe = false;

	for (; from < count && addresses[from]; from++) {
		const struct ksym *symbol = kernel_symbol(stacks, addresses[from]);

		if (!symbol || is_trampoline(symbol) || (in_probe && is_bpf_program(symbol))) {
			after_probe = true;
			continue;
		}
		if (!after_probe || addresses[from] - symbol->address > PATCH_SITE_BYTES)
			return from;
		after_probe = in_probe = false;
	}
	return count;
}

void stacks_add_kernel(struct stacks *stacks, const __u64 *addresses, size_t count,
		       struct stack_frames *frames)
{
	for (size_t i = 0; (i = next_call(stacks, addresses, count, i)) < count; i++)
		*vec_push(frames) = (struct stack_frame){
			names_intern(&stacks->files.names,
				     kernel_symbol(stacks, addresses[i])->name),
			NULL, true
		};
}

struct stack_frame stacks_kernel_caller(struct stacks *stacks, const __u64 *addresses, size_t count)
{
	size_t first = next_call(stacks, addresses, count, 0);
	const struct ksym *symbol = first < count ? kernel_symbol(stacks, addresses[first]) : NULL;

	if (!symbol)
		return (struct stack_frame){};
	return caller_frame(stacks, symbol->name, addresses[first] - symbol->address, NULL);
}

void stacks_clear(struct stacks *stacks)
{
	code_files_clear(&stacks->files);
	spaces_clear(&stacks->spaces);
	ksyms_clear(&stacks->ksyms);
}
