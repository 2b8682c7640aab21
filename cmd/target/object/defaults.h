/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The defaults for what an object leaves to its own loader. */
#pragma once

#include "target/object/object.h"

/* Finds an inner map that the program loads with, if it needs one, and notes each default. */
int defaults_settle(struct object_file *file, const struct object *object);
