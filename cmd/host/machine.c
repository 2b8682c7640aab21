// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/machine.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/mem.h"

#define CPUINFO "/proc/cpuinfo"
#define IMPLEMENTER_ARM 0x41

/* arm64 kernels give numbers where x86 ones give a model name. */
static void name_arm_cpu(char *name, size_t size)
{
	static const struct {
		unsigned long part;
		const char *name;
	} cores[] = {
		{ 0xd03, "Cortex-A53" },  { 0xd05, "Cortex-A55" },  { 0xd07, "Cortex-A57" },
		{ 0xd08, "Cortex-A72" },  { 0xd0b, "Cortex-A76" },  { 0xd0c, "Neoverse-N1" },
		{ 0xd40, "Neoverse-V1" }, { 0xd49, "Neoverse-N2" }, { 0xd4f, "Neoverse-V2" },
	};
	char implementer[16];
	char part[16];

	if (file_read_field(implementer, sizeof(implementer), CPUINFO, "CPU implementer") ||
	    file_read_field(part, sizeof(part), CPUINFO, "CPU part"))
		return;
	snprintf(name, size, "implementer %s part %s", implementer, part);
	for (size_t i = 0; i < ARRAY_SIZE(cores); i++) {
		if (strtoul(implementer, NULL, 0) == IMPLEMENTER_ARM &&
		    strtoul(part, NULL, 0) == cores[i].part)
			snprintf(name, size, "%s", cores[i].name);
	}
}

void machine_describe(struct machine *machine)
{
	struct utsname system = {};

	*machine = (struct machine){ .cpu = "unknown" };
	machine->cpus = sysconf(_SC_NPROCESSORS_CONF);
	uname(&system);
	snprintf(machine->name, sizeof(machine->name), "%s", system.nodename);
	snprintf(machine->kernel, sizeof(machine->kernel), "%s", system.release);
	snprintf(machine->arch, sizeof(machine->arch), "%s", system.machine);
	if (file_read_field(machine->cpu, sizeof(machine->cpu), CPUINFO, "model name"))
		name_arm_cpu(machine->cpu, sizeof(machine->cpu));
}

bool machine_offers_shadow_stacks(void)
{
	char flags[4096];

	return !file_read_field(flags, sizeof(flags), "/proc/cpuinfo", "flags") &&
	       strstr(flags, "user_shstk");
}
