/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Private network namespaces. They have no name, so they end with the process. */
#pragma once

#define LOOPBACK_IFINDEX 1

/* Moves into a new one, whose only interface is a loopback that is down. Returns its descriptor. */
int netns_enter_new(void);
int netns_enter(int fd);
/* Gives the current namespace's loopback the addresses by which frames get their packet type. */
int netns_set_address(const unsigned char *address);
