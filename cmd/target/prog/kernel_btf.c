// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/prog/kernel_btf.h"

#include <bpf/btf.h>

const struct btf *kernel_btf_with_type(struct kernel_btf *self, __u32 btf_id, __u32 type_id)
{
	self->vmlinux = self->vmlinux ?: btf__load_vmlinux_btf();
	if (!self->vmlinux || type_id < btf__type_cnt(self->vmlinux))
		return self->vmlinux;
	btf__free(self->module);
	self->module = btf__load_from_kernel_by_id_split(btf_id, self->vmlinux);
	return self->module;
}

void kernel_btf_clear(struct kernel_btf *self)
{
	btf__free(self->module);
	btf__free(self->vmlinux);
}
