"""Trains on the built-in tower, prints the results, and fails if one misses its target.

Usage: learning.py PATH/TO/towerctl PART...

All parts but `seeds` and `summit` share one home. With LEARNING_HOME it is kept, and finished
jobs are not run again.
"""

import csv
import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SEEDS = 200
# No better than play that ignores the screen.
BLIND_FLOOR = 1.5


class Trial:
    def __init__(self, program: str, home: str) -> None:
        self.program, self.home = program, home
        self.misses: list[str] = []

    def towerctl(self, line: str) -> str:
        command = [self.program, "--home", self.home, *shlex.split(line)]
        variables = {name: text for name, text in os.environ.items() if "OBS_TOWER" not in name}
        return subprocess.check_output(command, env=variables, text=True)

    def jobs(self) -> dict[str, Any]:
        return {job["name"]: job for job in json.loads(self.towerctl("status --json"))}

    def status(self, job: str) -> Any:
        return json.loads(Path(self.home, "runs", job, "status.json").read_text())

    def curve(self, job: str, metric: str) -> list[float]:
        rows = csv.DictReader(self.towerctl(f"metrics {job} --name {metric}").splitlines())
        return [float(row["value"]) for row in rows]

    def start(self, kind: str, name: str, settings: str) -> None:
        changes = "".join(f" --set {setting}" for setting in settings.split())
        self.towerctl(f"start {kind} --name {name}{changes}")

    def step(self, job: str) -> int:
        view = self.jobs()[job]
        if view["state"] == "failed":
            sys.exit(f"{job} failed: {view['reason']}")
        return int(view["step"])

    def wait_for_step(self, job: str, step: int) -> None:
        while self.step(job) < step:
            time.sleep(0.5)

    def close(self) -> None:
        for name, job in self.jobs().items():
            if job["pid"]:
                self.towerctl(f"park {name}")
        self.towerctl("supervisor stop")

    def run(self, kind: str, jobs: dict[str, str]) -> None:
        """Runs jobs side by side, each given by its name and its settings."""
        threads = max(1, len(os.sched_getaffinity(0)) // len(jobs))
        for name in jobs.keys() - self.jobs().keys():
            self.start(kind, name, f"threads={threads} {jobs[name]}")
        for name in jobs:
            self.towerctl(f"wait {name}")

    def expect(self, what: str, figure: float, holds: bool) -> None:
        print(f"{what}: {figure:.3f}{'' if holds else ' MISSES ITS TARGET'}", flush=True)
        if not holds:
            self.misses.append(what)

    def floor(self, job: str) -> float:
        metrics = self.status(job)["metrics"]
        print(f"{job}: mean floor {metrics['mean_floor']:.2f} ± {metrics['floor_margin']:.2f}")
        return float(metrics["mean_floor"])

    def evaluate(self, players: dict[str, str]) -> dict[str, float]:
        self.run("eval", {name: f"episodes={SEEDS} {own}" for name, own in players.items()})
        return {name: self.floor(name) for name in players}

    def pipeline(self, preset: str, least_floor: float, most_minutes: float) -> None:
        started = time.monotonic()
        self.towerctl(f"pipeline --preset {preset} --wait")
        minutes = (time.monotonic() - started) / 60
        self.expect("minutes", minutes, minutes <= most_minutes)
        floor = self.floor("eval")
        if self.status("eval")["metrics"]["episodes"] < SEEDS:
            floor = self.evaluate({"pair": ""})["pair"]
        self.expect("mean floor", floor, floor >= least_floor)


def quick(trial: Trial) -> None:
    trial.pipeline("quick", least_floor=16, most_minutes=10)
    files = [*Path(trial.home).glob("recordings/*/*"), *Path(trial.home).glob("labels/*")]
    gigabytes = sum(512 * file.stat().st_blocks for file in files) / 1e9
    trial.expect("GB of data", gigabytes, gigabytes < 1)

    metrics = trial.status("classifier")["metrics"]
    trial.expect("mean F1", metrics["f1"], metrics["f1"] >= 0.7)
    labels = [name.removeprefix("accuracy/") for name in metrics if name.startswith("accuracy/")]
    lead = min(metrics[f"accuracy/{it}"] - metrics[f"always_absent/{it}"] for it in labels)
    trial.expect("least lead of a label over always-absent", lead, lead > 0)


def seeds(trial: Trial) -> None:
    """The quick pipeline from an empty home, on each of six training seeds."""
    floors = []
    for seed in range(6):
        with tempfile.TemporaryDirectory() as home:
            alone = Trial(trial.program, home)
            started = time.monotonic()
            try:
                alone.towerctl(f"pipeline --wait --set seed={seed}")
                minutes = (time.monotonic() - started) / 60
                floors.append(alone.floor("eval"))
            finally:
                alone.close()
        trial.expect(f"seed {seed}, minutes", minutes, minutes <= 10)
        trial.expect(f"seed {seed}, mean floor", floors[-1], floors[-1] >= 16)
    print(f"mean {statistics.fmean(floors):.2f}, deviation {statistics.stdev(floors):.2f}")


def summit(trial: Trial) -> None:
    """The `cpu` recipe on all 100 floors, on three training seeds, and what each phase adds."""
    settings = (
        "env.total_floors=100 demos.env.start_floor.max=39 demos.steps=360 demos.stop.updates=1200 "
        "hazard_share=0.25 tail.env.start_floor.min=25 tail.env.start_floor.max=34 episodes=100"
    )
    changes = "".join(f" --set {setting}" for setting in settings.split())
    for seed in range(3):
        alone = Trial(trial.program, f"{trial.home}/summit-{seed}")
        try:
            alone.towerctl(f"pipeline --preset cpu --wait --set seed={seed}{changes}")
            jobs = {f"{tag}-alone": f"from={tag} env.total_floors=100" for tag in ("prior", "low")}
            alone.run("eval", jobs)
            floors = [alone.floor(job) for job in (*jobs, "eval")]
            print(alone.towerctl("compare --paired low-alone eval"))
        finally:
            alone.close()
        trial.expect(f"seed {seed}, best mean floor", max(floors), max(floors) >= 35)


def frozen(trial: Trial) -> None:
    """The floor curve of a fine-tune that cannot learn, against its prior's evaluation."""
    # From here some episodes end within 50 steps, and others last for over 1,000.
    game = "env.start_floor.min=15 env.start_floor.max=15 env.total_floors=19"
    trial.run("eval", {"frozen-eval": f"from=prior episodes=500 {game}"})
    truth = trial.status("frozen-eval")["metrics"]
    trial.floor("frozen-eval")
    for games, steps, updates in (8, 256, 60), (512, 32, 56):
        job = f"frozen-{games}"
        rollout = f"env.workers={games} steps={steps} stop.updates={updates} checkpoint.updates=8"
        learning = "rate=0 final_rate=none minibatches=1 batch=2"
        trial.start("finetune", job, f"{game} {rollout} {learning}")
        trial.wait_for_step(job, updates * 2 // 3)
        trial.towerctl(f"kill {job}")
        trial.towerctl(f"resume {job}")
        trial.towerctl(f"wait {job}")
        floors = trial.curve(job, "floor")
        margins = trial.curve(job, "floor_margin")
        errors = [
            abs(floor - truth["mean_floor"]) / math.hypot(margin, truth["floor_margin"]) * 1.96
            for floor, margin in zip(floors, margins, strict=True)
        ]
        print(f"{job}: {len(floors)} points, from {min(floors):.2f} to {max(floors):.2f}")
        trial.expect("largest error, in standard errors", max(errors), max(errors) < 3)


def cpu(trial: Trial) -> None:
    trial.pipeline("cpu", least_floor=22.5, most_minutes=90)


def baselines(trial: Trial) -> None:
    players = {name: f"player={name}" for name in ("random", "forward", "scripted")}
    floors = trial.evaluate(players | {"blanked": "blank_frames=true"})
    scripted = floors.pop("scripted")
    trial.expect("scripted", scripted, scripted >= 20)
    trial.expect("best blind play", max(floors.values()), max(floors.values()) < BLIND_FLOOR)


def phases(trial: Trial) -> None:
    """What fine-tuning and the tail policy each add. These are findings, with no target."""
    trial.evaluate({"prior-alone": "from=prior", "low-alone": "from=low"})
    trial.floor("eval")


def ppo(trial: Trial) -> None:
    """Plain PPO on one thread, with the core time of recording, cloning and fine-tuning."""
    seconds = sum(trial.status(job)["active_seconds"] for job in ("demos", "clone", "low"))
    seconds *= len(os.sched_getaffinity(0))
    trial.run("ppo", {"ppo": f"threads=1 stop.updates=none stop.time={seconds:.0f}s"})
    print(f"ppo: {trial.status('ppo')['metrics']['frames']:.0f} frames in {seconds:.0f} s")
    trial.evaluate({"ppo-alone": "from=ppo:latest"})


def shortcuts(trial: Trial) -> None:
    """Cloning with cached labels, and in bf16, against the plain way on the same batches."""
    batches = "segments=8 segment_steps=8 stop.updates=1000"
    ways = {
        "plain": "cache_labels=false precision=fp32",
        "cached": "cache_labels=true precision=fp32",
        "bf16": "cache_labels=true precision=bf16",
    }
    # Fewer would not do, as two seeds of one way can be a floor apart.
    training_seeds = range(6)
    for way, settings in ways.items():
        jobs = {f"{way}-{seed}": f"{batches} {settings} seed={seed}" for seed in training_seeds}
        trial.run("clone", jobs)
        trial.run("eval", {f"{job}-eval": f"from={job}:latest" for job in jobs})

    def mean(way: str, job: str, metric: str) -> float:
        figures = [
            trial.status(job.format(way, seed))["metrics"][metric] for seed in training_seeds
        ]
        print(f"{way}, {metric} by seed:", *(f"{figure:.3f}" for figure in figures))
        return statistics.fmean(figures)

    losses = {way: mean(way, "{}-{}", "test_loss") for way in ways}
    floors = {way: mean(way, "{}-{}-eval", "mean_floor") for way in ways}
    for way in ways:
        trial.expect(f"test loss, {way}", losses[way], losses[way] < 1.05 * losses["plain"])
        trial.expect(f"mean floor, {way}", floors[way], floors[way] > 0.95 * floors["plain"])


def run_parts(known: list[Callable[[Trial], None]], program: str, *names: str) -> None:
    parts = {part.__name__: part for part in known}
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(program, os.environ.get("LEARNING_HOME", folder))
        try:
            for name in names:
                parts[name](trial)
        finally:
            trial.close()
    if trial.misses:
        sys.exit(f"missed: {', '.join(trial.misses)}")


if __name__ == "__main__":
    run_parts([quick, seeds, summit, frozen, cpu, baselines, phases, ppo, shortcuts], *sys.argv[1:])
