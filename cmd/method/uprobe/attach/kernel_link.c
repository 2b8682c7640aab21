// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/kernel_link.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "method/trials.h"
#include "method/uprobe/attach/detached.h"
#include "perf/counters.h"
#include "target/prog/select.h"

/* UAPI that is newer than the headers of Linux 6.1. */
#define ATTACH_UPROBE_MULTI 48
#define MULTI_RETURN 1

struct multi_attr {
	__u32 prog_fd;
	__u32 target_fd;
	__u32 attach_type;
	__u32 link_flags;
	__u64 path;
	__u64 offsets;
	__u64 ref_ctr_offsets;
	__u64 cookies;
	__u32 count;
	__u32 flags;
	__u32 pid;
	__u32 padding;
};

/* The kernel's own ENOTSUPP, which leaks out here. */
#define KERNEL_ENOTSUPP 524
#define CLASSIC_RETURN 1
#define CLASSIC_SEMAPHORE_SHIFT 32

unsigned int uprobe_attach_type(enum uprobe_kind kind)
{
	return kind == UPROBE_MULTI ? ATTACH_UPROBE_MULTI : 0;
}

static int link_multi(const struct uprobe_request *request)
{
	struct multi_attr attr = {
		.prog_fd = request->prog_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)request->path,
		.offsets = (uintptr_t)request->offsets,
		.ref_ctr_offsets = (uintptr_t)request->semaphores,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->on_return ? MULTI_RETURN : 0,
		.pid = request->pid,
	};
	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : (int)fd;
}

static int classic_pmu(void)
{
	char line[32];

	if (file_read_line(line, sizeof(line), "/sys/bus/event_source/devices/uprobe/type"))
		return -ENODEV;
	return (int)strtol(line, NULL, 10);
}

static int open_classic(const struct uprobe_request *request, int pmu, __u64 offset,
			__u64 semaphore)
{
	/* BPF runs on a disabled event too, and the scheduler then has no event to switch. */
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = pmu,
		.config = semaphore << CLASSIC_SEMAPHORE_SHIFT |
			  (request->on_return ? CLASSIC_RETURN : 0),
		.disabled = 1,
		.uprobe_path = (uintptr_t)request->path,
		.probe_offset = offset,
	};

	return counter_open(&attr, request->pid ?: -1, request->pid ? -1 : 0, -1);
}

static int link_classic(const struct uprobe_request *request, int pmu, size_t index)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = request->cookies ? request->cookies[index] : 0);
	AUTO_CLOSE int event_fd =
		open_classic(request, pmu, request->offsets[index],
			     request->semaphores ? request->semaphores[index] : 0);

	if (event_fd < 0)
		return event_fd;
	return bpf_link_create(request->prog_fd, event_fd, BPF_PERF_EVENT, &options);
}

struct link_job {
	const struct uprobe_request *request;
	int pmu;
	int *fds;
	size_t wanted;
	size_t made;
};

static int make_links(void *context)
{
	struct link_job *job = context;
	const struct uprobe_request *request = job->request;

	while (job->made < job->wanted) {
		int fd = request->kind == UPROBE_MULTI ? link_multi(request)
						       : link_classic(request, job->pmu, job->made);

		if (fd < 0)
			return fd;
		job->fds[job->made++] = fd;
	}
	return 0;
}

int uprobe_attach(const struct uprobe_request *request, struct fds *links)
{
	bool is_multi = request->kind == UPROBE_MULTI;
	size_t wanted = is_multi ? 1 : request->count;
	AUTO_FREE int *fds = xcalloc(wanted, sizeof(*fds));
	struct link_job job = { request, is_multi ? 0 : classic_pmu(), fds, wanted, 0 };
	int err;

	if (!request->count)
		return 0;
	err = job.pmu < 0 ? job.pmu : detached_call(make_links, &job);
	for (size_t i = 0; i < job.made; i++)
		*vec_push(links) = fds[i];
	return err;
}

bool uprobe_refuses_insn(int err)
{
	return err == -KERNEL_ENOTSUPP || err == -EOPNOTSUPP || err == -ENOEXEC || err == -EINVAL ||
	       err == -EILSEQ;
}

int uprobe_load_idle(enum uprobe_kind kind)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = uprobe_attach_type(kind));

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, PROG_OWN_PREFIX "idle", "Dual BSD/GPL", code,
			     ARRAY_SIZE(code), &options);
}

/* Both tries name a directory, so that the kernel gets as far as the file and probes nothing. */
int uprobe_try_multi(void)
{
	AUTO_CLOSE int prog_fd = uprobe_load_idle(UPROBE_MULTI);
	__u64 offset = 0;
	struct uprobe_request request = {
		.prog_fd = prog_fd, .path = "/", .offsets = &offset, .count = 1
	};
	int err;

	if (prog_fd < 0)
		return prog_fd;
	err = link_multi(&request);
	if (err != -EBADF)
		return err == -EINVAL ? -EOPNOTSUPP : err;
	/* The commit that made the filter take whole processes also refused a negative pid. */
	request.pid = -1;
	return link_multi(&request) == -EINVAL ? 0 : -EOPNOTSUPP;
}

int uprobe_try_classic(void)
{
	struct uprobe_request request = { .path = "/", .pid = getpid() };
	AUTO_CLOSE int prog_fd = uprobe_load_idle(UPROBE_CLASSIC);
	int pmu = classic_pmu();
	int err;

	if (prog_fd < 0 || pmu < 0)
		return prog_fd < 0 ? prog_fd : pmu;
	err = open_classic(&request, pmu, 0, 0);
	return err == -EINVAL ? 0 : err;
}

const char *uprobe_kernel_refusal(void)
{
	AUTO_CLOSE int idle = uprobe_load_idle(UPROBE_CLASSIC);

	/* Where nothing loads, the cause is not the kernel's age. */
	if (idle < 0 || (kernel_has_helper(BPF_FUNC_get_attach_cookie) && kernel_has_exchange()))
		return NULL;
	return "this kernel's BPF lacks attach cookies or atomic exchange; user functions need Linux 5.15, or 6.0 on arm64";
}
