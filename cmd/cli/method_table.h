/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every method: its id, the word by which `method` selects it, its struct method_ops, and the
 * commands that take the word. Those with no word come last. Define METHOD() before including this.
 *
 * They are attached from the last to the first. Run-time statistics lengthen the fentry probes, so
 * they must be on before those are calibrated.
 */
METHOD(METHOD_FENTRY, "fentry", fentry_method, CMDS_OF_PROGRAMS)
METHOD(METHOD_STATS, "stats", stats_method, CMDS_OF_PROGRAMS)
METHOD(METHOD_SAMPLE, "sample", sample_method, CMDS_OF_PROGRAMS)
METHOD(METHOD_UPROBE, "uprobe", uprobe_method, CMDS_OF_FUNCS)
METHOD(METHOD_PATCH, "patch", patch_method, CMDS_OF_FUNCS)
METHOD(METHOD_FUNC_SAMPLE, "sample", func_sample_method, BIT(CMD_UPROBE_PROFILE))
METHOD(METHOD_KERNEL, NULL, kernel_method, 0)
#undef METHOD
