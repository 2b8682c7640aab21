// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/account.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* The rest is for what cannot be counted, such as the caches that a trap leaves cold. */
#define PLANNED_SHARE 0.85
/* Bursts go on in debt, or a costly start would leave the first seconds without an estimate. */
#define EARLY_SHARE_IN_DEBT 0.5
#define EARLY_NS (10.0 * NS_PER_S)
#define SHARE_IN_DEBT 0.33
#define MAX_SAVED_NS (2.0 * NS_PER_S)
/* A gap that followed the last burst's cost would give the costly ones too much weight. */
#define SMOOTHED_BURSTS 16

void account_open(struct account *account, struct budget *budget)
{
	__u64 seed = clock_now_ns();

	*account = (struct account){ .budget = budget,
				     .is_open = true,
				     .own_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) };
	memcpy(account->random, &seed, sizeof(account->random));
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

void account_advance(struct account *account, double base_ns, double credit_ns, double cost_ns)
{
	__u64 own_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	double planned = PLANNED_SHARE * account_limit(account);

	cost_ns += (double)(own_ns - account->own_cpu_ns) / MAX(account->budget->accounts, 1);
	account->own_cpu_ns = own_ns;
	account->base_ns += base_ns;
	account->spent_ns += cost_ns;
	account->savings_ns = fmin(account->savings_ns + planned * (base_ns + credit_ns) - cost_ns,
				   planned * MAX_SAVED_NS);
}

double account_next_gap(struct account *account, double burst_ns)
{
	double in_debt = account->base_ns < EARLY_NS ? EARLY_SHARE_IN_DEBT : SHARE_IN_DEBT;
	double share = account->savings_ns > 0 ? PLANNED_SHARE : in_debt;

	account->bursts = MIN(account->bursts + 1, SMOOTHED_BURSTS);
	account->burst_ns += (burst_ns - account->burst_ns) / account->bursts;
	return (0.5 + erand48(account->random)) * account->burst_ns /
	       (share * account_limit(account));
}

void account_report(const struct account *account, struct snapshot *snapshot)
{
	if (!account->budget)
		return;
	snapshot->budget.limit = account->budget->limit;
	snapshot->budget.used += account->base_ns > 0 ? account->spent_ns / account->base_ns : NAN;
}
