/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the running kernel keeps the fields that the probes read. Nothing is logged. */
#pragma once

#include "result/snapshot.h"
#include "store_abi.h"

/* The offset of a field of that size in task_struct; 0 without BTF, or without such a field. */
__u32 task_field_offset(const char *name, size_t size);
/* The same for a field of the thread_struct in it. */
__u32 thread_field_offset(const char *name, size_t size);

void task_access_find_namespace(struct task_access *task);
/*
 * Fills in the offsets. With `interrupts` also what tells an interrupt from a task; then the result
 * is why this kernel cannot tell, or NULL.
 */
const char *task_access_find_fields(struct task_access *task, bool interrupts);
/* Returns why this kernel does not show a packet's interface, or NULL. */
const char *device_access_find_fields(struct device_access *device);
/* Leaves it zero without BTF, and before Linux 5.17. */
void file_access_find_fields(struct file_access *access);
/* Inside a pid namespace, says why a dimension of tasks has runs in SLICE_OTHER. */
void task_note_namespace(struct series *series, enum dimension by);
