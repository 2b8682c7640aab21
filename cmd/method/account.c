// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/account.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

void account_open(struct account *account, struct budget *budget)
{
	*account = (struct account){ .budget = budget,
				     .is_open = true,
				     .own_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) };
	budget->accounts++;
}

void account_close(struct account *account)
{
	if (account->is_open)
		account->budget->accounts--;
	account->is_open = false;
}

double account_limit(const struct account *account)
{
	return account->budget->limit / MAX(account->budget->accounts, 1);
}

void account_advance(struct account *account, double base_ns, double cost_ns)
{
	__u64 own_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

	cost_ns += (double)(own_ns - account->own_cpu_ns) / MAX(account->budget->accounts, 1);
	account->own_cpu_ns = own_ns;
	account->base_ns += base_ns;
	account->spent_ns += cost_ns;
}

void account_report(const struct account *account, struct snapshot *snapshot)
{
	if (!account->budget)
		return;
	snapshot->budget.limit = account->budget->limit;
	snapshot->budget.used += account->base_ns > 0 ? account->spent_ns / account->base_ns : NAN;
}
