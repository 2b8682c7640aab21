// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"

#define HOOK_ALIGNMENT 64
/* In glibc's struct pthread, the id lies so far before the head of the robust list. */
#define GLIBC_TID_BEFORE_ROBUST_LIST 16

bool space_read(const struct space *space, __u64 address, void *data, size_t size)
{
	return pread(space->code.mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

bool space_write(const struct space *space, __u64 address, const void *data, size_t size)
{
	return pwrite(space->code.mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

bool space_has(const struct space *space, __u64 address, const void *data, size_t size)
{
	AUTO_FREE void *found = xrealloc(NULL, size, 1);

	return space_read(space, address, found, size) && !memcmp(found, data, size);
}

static __u64 directory_at(const struct space *space)
{
	return space->shared - getpagesize();
}

static __u64 state_at(const struct space *space)
{
	return space->shared + page_ceil(space->family->injection->shared_size);
}

static size_t total_size(const struct injection *injection)
{
	return getpagesize() + page_ceil(injection->shared_size) + page_ceil(injection->state_size);
}

/* The process could have written anything there. */
static bool is_valid(const struct space *space)
{
	const struct patched_family *family = space->family;

	if (space->directory.count > MAX_MODULES)
		return false;
	module_for(module, space)
	{
		if (module->file >= family->injection->file_count ||
		    module->variant > family->variants.count ||
		    (module->variant &&
		     family->variants.items[module->variant - 1].file != module->file))
			return false;
	}
	return true;
}

int space_open(struct space *space, struct patched_family *family, pid_t pid)
{
	int err;

	*space = (struct space){ .family = family, .pid = pid };
	err = process_code_open(&space->code, pid, O_RDWR);
	vec_for(mapping, &space->code.mappings) {
		if (mapping->inode == family->shared_inode && mapping->dev == family->shared_dev &&
		    !mapping->offset)
			space->shared = mapping->start;
	}
	if (err || !space->shared)
		return err;
	if (!space_read(space, directory_at(space), &space->directory, sizeof(space->directory)))
		return -ESRCH;
	return is_valid(space) ? 0 : -EBADMSG;
}

bool space_is_current(const struct space *space)
{
	return space_has(space, directory_at(space), &space->directory, sizeof(space->directory));
}

void space_clear(struct space *space)
{
	if (space->family)
		process_code_clear(&space->code);
}

int space_reread_mappings(struct space *space)
{
	mappings_clear(&space->code.mappings);
	return process_read_all_mappings(space->pid, &space->code.mappings);
}

const struct mapping *space_mapping_at(const struct space *space, __u64 address)
{
	const struct mappings *mappings = &space->code.mappings;
	size_t i = vec_lower_bound(mapping, mappings, mapping->end <= address);

	return i < mappings->count && mappings->items[i].start <= address ? &mappings->items[i]
									  : NULL;
}

static long map_memfd(const struct space *space, struct remote *remote)
{
	const struct injection *injection = space->family->injection;
	long err = remote_map_fd(remote, injection->shared_fd, space->shared,
				 injection->shared_size, PROT_NONE, MAP_SHARED | MAP_FIXED);

	return MIN(err, 0);
}

/* RLIMIT_DATA counts all private memory but stacks. This one has no room below it to grow into. */
static long map_state(const struct space *space, struct remote *remote)
{
	long start = remote_call(
		remote, SYS_mmap, state_at(space), space->family->injection->state_size, PROT_NONE,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_GROWSDOWN | MAP_FIXED, -1);

	return MIN(start, 0);
}

int space_map_shared(struct space *space, struct remote *remote)
{
	const struct injection *injection = space->family->injection;
	size_t state_size = page_ceil(injection->state_size);
	size_t size = total_size(injection);
	long start;
	long err;

	if (space->shared)
		return 0;
	start = remote_call(remote, SYS_mmap, 0, size, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (start < 0)
		return (int)start;
	space->shared = start + getpagesize();
	/* After mlockall(), the kernel would fill whatever is mapped writable. */
	err = map_state(space, remote)
		      ?: map_memfd(space, remote)
		      ?: remote_call(remote, SYS_munlock, start, size)
		      ?: remote_call(remote, SYS_mprotect, start, getpagesize(), PROT_READ)
		      ?: remote_call(remote, SYS_mprotect, space->shared, size - getpagesize(),
				     PROT_READ | PROT_WRITE)
		      ?: remote_call(remote, SYS_madvise, state_at(space), state_size,
				     MADV_WIPEONFORK)
		      ?: remote_call(remote, SYS_madvise, start, size, MADV_DONTDUMP);
	if (err)
		space_unmap_shared(space, remote);
	else
		space_write_identity(space);
	return (int)err;
}

void space_unmap_shared(struct space *space, struct remote *remote)
{
	if (space->shared && !remote_call(remote, SYS_munmap, directory_at(space),
					  total_size(space->family->injection)))
		space->shared = 0;
}

int space_save(const struct space *space)
{
	struct hook_process process = { .shared = space->shared,
					.state = state_at(space),
					.tid_offset = space->directory.tid_offset,
					.no_clock = space->directory.no_clock };
	bool is_written = space_write(space, directory_at(space), &space->directory,
				      sizeof(space->directory));

	module_for(module, space) is_written &=
		space_write(space, module->area, &process, sizeof(process));
	return is_written ? 0 : -EIO;
}

void space_write_identity(const struct space *space)
{
	struct hook_identity none = {};
	struct hook_identity identity = { .pid = space->pid,
					  .own_pid = process_own_id(space->pid) };

	process_name(space->pid, identity.comm);
	if (space->shared && space_has(space, state_at(space), &none, sizeof(none)))
		space_write(space, state_at(space), &identity, sizeof(identity));
}

#ifdef __x86_64__
/* From musl 1.2.1, and before. */
static const __s32 musl_tid_offsets[] = { 48, 56 };

static __u64 thread_pointer(pid_t tid)
{
	struct user_regs_struct regs;

	return tracee_regs(PTRACE_GETREGSET, tid, &regs) ? regs.fs_base : 0;
}
#else
static const __s32 musl_tid_offsets[] = { -168 };

static __u64 thread_pointer(pid_t tid)
{
	__u64 pointer = 0;
	struct iovec vector = { &pointer, sizeof(pointer) };

	ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &vector);
	return pointer;
}
#endif

/* As the thread itself knows it, in the innermost of its namespaces. */
static pid_t inner_tid(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);
	char ids[256];

	if (file_read_field(ids, sizeof(ids), path, "NSpid"))
		return tid;
	return (pid_t)strtol(strrchr(ids, '\t') ?: ids, NULL, 10);
}

static __s32 find_tid_offset(const struct space *space, pid_t tid)
{
	__u64 pointer = thread_pointer(tid);
	pid_t id = pointer ? inner_tid(tid) : 0;
	__u64 list = 0;
	size_t size;
	__s64 offset;

	if (!pointer)
		return 0;
	syscall(SYS_get_robust_list, tid, &list, &size);
	offset = (__s64)(list - GLIBC_TID_BEFORE_ROBUST_LIST - pointer);
	if (list && llabs(offset) < getpagesize() &&
	    space_has(space, pointer + offset, &id, sizeof(id)))
		return (__s32)offset;
	for (size_t i = 0; i < ARRAY_SIZE(musl_tid_offsets); i++) {
		if (space_has(space, pointer + musl_tid_offsets[i], &id, sizeof(id)))
			return musl_tid_offsets[i];
	}
	return 0;
}

bool space_find_tid_offset(struct space *space, pid_t tid)
{
	if (!space->directory.tid_offset)
		space->directory.tid_offset = find_tid_offset(space, tid);
	return space->directory.tid_offset;
}

const struct injected_file *module_file(const struct space *space, const struct module *module)
{
	return &space->family->injection->files[module->file];
}

static size_t hook_room(const struct space *space)
{
	return roundup(space->family->injection->hook_size, HOOK_ALIGNMENT);
}

struct range module_area(const struct space *space, const struct module *module)
{
	size_t size =
		page_ceil(hook_room(space) + patch_plan_size(module_file(space, module)->plan));

	return (struct range){ module->area, module->area + size };
}

struct patch_layout module_layout(const struct space *space, const struct module *module)
{
	struct patch_layout layout = { .bias = module->bias,
				       .trampolines = module->area + hook_room(space) };

	for (size_t i = 0; i < HOOK_STUBS; i++)
		layout.stubs[i] = module->area + space->family->injection->stubs[i];
	return layout;
}

/*
 * A program may have copied its code to huge pages, or another tool may have hooked the probe. Once
 * the file has been unloaded, data or the area of another module can have its place.
 */
bool module_is_live(const struct space *space, const struct module *module)
{
	const struct mapping *mapping = space_mapping_at(space, module->probe);

	module_for(other, space)
	{
		if (range_has(module_area(space, other), module->probe))
			return false;
	}
	return mapping &&
	       ((!mapping->inode && mapping->is_executable) ||
		space_has(space, module->probe, &module->probe_bytes, sizeof(module->probe_bytes)));
}

void module_drop(struct space *space, struct module *module, struct remote *remote)
{
	struct range ranges[] = { module_area(space, module), module->staging };

	for (size_t i = 0; i < ARRAY_SIZE(ranges) && ranges[i].start; i++)
		remote_call(remote, SYS_munmap, ranges[i].start, ranges[i].end - ranges[i].start);
	*module = space->directory.modules[--space->directory.count];
}

/* The keeper has a copy of the points to itself. */
struct selection points_select(const struct patch_points *points, const bool *is_left_alone)
{
	struct selection selection = { points, xcalloc(points->count, sizeof(enum hook_stub)) };

	for (size_t i = 0; i < points->count; i++) {
		selection.stubs[i] = points->items[i].stub;
		if (is_left_alone[i])
			points->items[i].stub = STUB_NONE;
	}
	return selection;
}

struct selection module_select(const struct space *space, const struct module *module)
{
	if (!module->variant)
		return (struct selection){};
	return points_select(module_file(space, module)->points,
			     space->family->variants.items[module->variant - 1].is_left_alone);
}

void selection_clear(struct selection *selection)
{
	for (size_t i = 0; selection->stubs && i < selection->points->count; i++)
		selection->points->items[i].stub = selection->stubs[i];
	free(take_ptr(selection->stubs));
}
