"""How often the reports' 95% interval, and Student's, cover the true mean of simulated scores."""

import numpy as np
from scipy import stats

from nightmare_envs.lab.reports.intervals import intervals

TRIALS = 100_000
FAMILIES = {
    "Normal": stats.norm(),
    "Uniform": stats.uniform(),
    "Student's t, 3": stats.t(3),
    "Left Gumbel": stats.gumbel_l(),
    "Exponential": stats.expon(),
    "Log-normal": stats.lognorm(1),
}

if __name__ == "__main__":
    print("| Seeds | Standard errors |", " | ".join(FAMILIES), "|\n|" + "--:|" * (2 + len(FAMILIES)))
    for seeds in (2, 3, 5, 10, 20, 50):
        students, cells = stats.t.ppf(0.975, seeds - 1), []
        for family in FAMILIES.values():
            scores = family.rvs((seeds, TRIALS), random_state=2)
            mean, _, high = intervals(scores)
            miss, error = np.abs(mean - family.mean()), stats.sem(scores)
            cells.append(f"{100 * np.mean(miss < high - mean):.1f} ({100 * np.mean(miss < students * error):.1f})")
        print(f"| {seeds} | {(high - mean)[0] / error[0]:.1f} ({students:.1f}) |", " | ".join(cells), "|")
