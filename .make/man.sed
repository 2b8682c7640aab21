# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Mends rst2man's tables: groff warns where a vertical rule crosses a page break, and where it
# cannot justify a narrow cell.
1i '\\" t
/^\.TS/i .sp\n.na
/^\.TE/a .ad
/^|[l|]*\.$/s/|/ /g
