"""Prints the tables of decision-focused RL, with differences from two-stage seed for seed.

Usage: decision_focused.py PATH/TO/towerctl PART...

With LEARNING_HOME the home is kept, and finished jobs are not run again.
"""

import math
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from learning import Trial, run_parts

SEEDS = range(10)
REGIMES = ("near-optimal", "random")
WOODBURY = ("pg-woodbury", "bellman-woodbury")
OTHER_PASSES = ("pg-full", "pg-identity", "bellman-full", "bellman-identity")
AUTHORS = ("max-target", "logged-beliefs", "plain-miss", "absolute-residuals", "last-rollout")


def spread(figures: list[float]) -> str:
    error = statistics.stdev(figures) / math.sqrt(len(figures))
    return f"{statistics.fmean(figures):6.2f} ± {error:.2f}"


def run_seeds(trial: Trial, name: str, settings: dict[str, str], seeds: range) -> list[str]:
    """Returns the jobs' names."""
    known = trial.jobs()
    preset = "quick" if settings.get("domain") == "tb" else "full"
    changes = "".join(f" --set '{key}={value}'" for key, value in settings.items())

    def run(seed: int) -> str:
        job = f"{name}-{seed}"
        if job not in known:
            start = f"start decision-focused --preset {preset} --name {job} --set seed={seed}"
            trial.towerctl(start + changes)
        trial.towerctl(f"wait {job}")
        return job

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(run, seeds))


def figures(trial: Trial, jobs: list[str], metric: str) -> list[float]:
    return [trial.status(job)["metrics"][metric] for job in jobs]


def picked_by_evaluation(trial: Trial, job: str) -> float:
    """The test score at the epoch that decision-focused learning's rule would pick."""
    scores = zip(trial.curve(job, "validation/soft"), trial.curve(job, "test/soft"), strict=True)
    return max(scores)[1]


def table(
    trial: Trial, title: str, passes: tuple[str, ...], seeds: range = SEEDS, **settings: str
) -> None:
    two_stage = run_seeds(trial, f"{title}-two-stage", settings | {"method": "TS"}, seeds)
    baseline = figures(trial, two_stage, "result/soft")

    def row(label: str, scores: list[float]) -> None:
        gains = [score - base for score, base in zip(scores, baseline, strict=True)]
        print(f"{title:32}{label:32}{spread(scores)}   gain {spread(gains)}", flush=True)

    row("two-stage", baseline)
    row("the same, picked by evaluation", [picked_by_evaluation(trial, it) for it in two_stage])
    row("true parameters", figures(trial, two_stage, "true/soft"))
    row("untrained", figures(trial, two_stage, "untrained/soft"))
    for backprop in passes:
        jobs = run_seeds(trial, f"{title}-{backprop}", settings | {"backprop": backprop}, seeds)
        row(backprop, figures(trial, jobs, "result/soft"))


def gridworld(trial: Trial) -> None:
    for regime in REGIMES:
        table(trial, f"gridworld-{regime}", WOODBURY + OTHER_PASSES, regime=regime)
    # Those ten seeds' test instances happen to be rich, so this has as many as the authors.
    table(trial, "gridworld-near-optimal", (), range(30), regime="near-optimal")
    exact = {"regime": "near-optimal", "solver.tabular": "exact"}
    table(trial, "gridworld-exact", (), SEEDS, **exact)


def snare(trial: Trial) -> None:
    for regime in REGIMES:
        table(trial, f"snare-{regime}", WOODBURY, domain="snare", regime=regime)


def ablations(trial: Trial) -> None:
    """Snare with a greedier policy, and with the faults of the authors' code."""
    table(trial, "snare-greedier", (), domain="snare", regime="near-optimal", softness="5")
    for title, settings in {
        "snare-random-greedier": {"regime": "random", "softness": "5"},
        "snare-authors": {"regime": "near-optimal", "authors": " ".join(AUTHORS)},
    }.items():
        first_epoch = {"domain": "snare", "method": "TS", "stop.updates": "1"}
        jobs = run_seeds(trial, title, settings | first_epoch, SEEDS)
        for metric in "true/soft", "untrained/soft":
            print(f"{title:32}{metric:32}{spread(figures(trial, jobs, metric))}")


def tb(trial: Trial) -> None:
    for regime in REGIMES:
        table(trial, f"tb-{regime}", WOODBURY, range(3), domain="tb", regime=regime)


if __name__ == "__main__":
    run_parts([gridworld, snare, ablations, tb], *sys.argv[1:])
