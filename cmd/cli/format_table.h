/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every output format: its id, its name, and the commands that offer it. cmd/format defines a
 * struct format called format_NAME for each. Define FORMAT() before including this.
 */
FORMAT(FORMAT_TEXT, text, CMDS_ALL)
FORMAT(FORMAT_JSON, json, CMDS_ALL & ~BIT(CMD_COMPLETION))
FORMAT(FORMAT_CSV, csv, CMDS_WITH_ROWS | CMDS_TRACE)
FORMAT(FORMAT_PROMETHEUS, prometheus, CMDS_PROFILE)
FORMAT(FORMAT_PERFETTO, perfetto, CMDS_TRACE)
FORMAT(FORMAT_FOLDED, folded, CMDS_WITH_TREE)
FORMAT(FORMAT_SVG, svg, CMDS_WITH_TREE)
FORMAT(FORMAT_PPROF, pprof, CMDS_WITH_TREE)
FORMAT(FORMAT_HTML, html, CMDS_WITH_TREE | CMDS_TRACE | BIT(CMD_DIFF))
FORMAT(FORMAT_MARKDOWN, markdown, CMDS_PROFILE | BIT(CMD_PROG_BENCH) | BIT(CMD_DIFF))
#undef FORMAT
