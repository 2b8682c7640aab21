/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps -o from replacing a file that the command needs. */
#pragma once

#include "cli/args.h"

/* Logs and returns -EUSAGE if -o names such a file, under any of its names. */
int overwrite_check(const struct args *args);
