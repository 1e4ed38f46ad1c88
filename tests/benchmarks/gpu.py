"""Checks what only a GPU can show, prints the results, and fails if one misses its target.

Usage: gpu.py PATH/TO/towerctl PART...

The targets for speed are those of one H100 with 16 cores.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

from learning import Trial, run_parts

# The published networks on small batches. 128 games play in two groups.
ROLLOUT = "env.workers=128 steps=8 minibatches=4 batch=256 stop.updates=24"
JOBS = {
    "classifier": "stop.updates=200 test.every=100",
    "clone": "stop.updates=200 test.every=100 test.size=512 segments=32",
    "finetune": ROLLOUT,
    "gail": f"{ROLLOUT} discriminator.segments=4 discriminator.segment_steps=64",
}
LEAST_SPEEDS = {
    ("gpu", "classifier"): 30_000,
    ("gpu", "clone-cached"): 40_000,
    ("gpu", "finetune"): 20_000,
    ("full", "finetune"): 6_000,
}


def weights(trial: Trial, job: str) -> bytes:
    last = max(Path(trial.home, "runs", job, "checkpoints").iterdir(), key=os.path.getmtime)
    return (last / "weights.safetensors").read_bytes()


def checks(trial: Trial) -> None:
    """Each kind of job on the fast path, parked and resumed on it, and on the plain path."""
    Path(trial.home, "config.toml").write_text('preset = "gpu"\ngpu.memory = "2GB"\nthreads = 2\n')
    trial.run("demos", {"demos": "stop.updates=100"})
    trial.run("classifier", {"first-classifier": "stop.updates=100"})
    trial.towerctl("checkpoints tag first-classifier:latest classifier")
    trial.run("clone", {"first-clone": "stop.updates=100 test.size=512 segments=32"})
    trial.towerctl("checkpoints tag first-clone:latest prior")

    for kind, settings in JOBS.items():
        for way, own in ("fast", ""), ("resumed", ""), ("plain", "gpu.fast=false"):
            trial.start(kind, f"{kind}-{way}", f"{settings} {own}")
    unparked = set(JOBS)
    while unparked:
        for kind in [kind for kind in unparked if trial.step(f"{kind}-resumed") >= 5]:
            trial.towerctl(f"park {kind}-resumed")
            parked_early = trial.jobs()[f"{kind}-resumed"]["state"] == "parked"
            trial.expect(f"{kind}, parked at", trial.step(f"{kind}-resumed"), parked_early)
            if parked_early:
                trial.towerctl(f"resume {kind}-resumed")
            unparked.remove(kind)
        time.sleep(0.05)

    for kind in JOBS:
        for way in "fast", "resumed", "plain":
            trial.towerctl(f"wait {kind}-{way}")
        is_exact = weights(trial, f"{kind}-fast") == weights(trial, f"{kind}-resumed")
        trial.expect(f"{kind}, resumed exactly", is_exact, is_exact)
        # Games that are played with other rounding soon part ways.
        metric, early = ("loss", 20) if kind in ("classifier", "clone") else ("entropy", 1)
        fast, plain = (trial.curve(f"{kind}-{way}", metric)[:early] for way in ("fast", "plain"))
        ratio = statistics.fmean(fast) / statistics.fmean(plain)
        trial.expect(f"{kind}, early {metric} over the plain path's", ratio, abs(ratio - 1) < 0.02)
    refusals = [line for line in trial.towerctl("events").splitlines() if "fast path" in line]
    trial.expect(f"refusals of the fast path {refusals[:1]}", len(refusals), not refusals)
    adjusting(trial)
    out_of_memory(trial)


def adjusting(trial: Trial) -> None:
    """A recorded graph must follow a new weight of the loss, and Adam a new rate."""
    trial.start("finetune", "adjusted", f"{ROLLOUT} stop.updates=none")
    trial.wait_for_step("adjusted", 3)
    trial.towerctl("adjust adjusted rate=0")
    trial.towerctl("adjust adjusted kl_weight=1000")
    trial.wait_for_step("adjusted", trial.step("adjusted") + 3)
    trial.towerctl("park adjusted")
    last = trial.status("adjusted")["metrics"]
    # Roughly, as the two come from different minibatches.
    weight = (last["loss"] - last["policy_loss"] - 0.15 * last["value_loss"]) / last["kl"]
    trial.expect("kl_weight, as the loss shows it", weight, 300 < weight < 3000)
    trial.expect("approx_kl at rate 0", last["approx_kl"], last["approx_kl"] < 1e-4)


def out_of_memory(trial: Trial) -> None:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "per_process_memory_fraction:0.02"
    trial.start("clone", "too-large", "segments=4096 restart.limit=0")
    del os.environ["PYTORCH_CUDA_ALLOC_CONF"]
    while (job := trial.jobs()["too-large"])["state"] not in ("failed", "done") and not job["step"]:
        time.sleep(0.2)
    is_plain = job["reason"] == "the GPU ran out of memory"
    trial.expect(f"out of memory, told as {job['reason']!r}", is_plain, is_plain)


def speeds(trial: Trial) -> None:
    for preset in "gpu", "full":
        results = json.loads(trial.towerctl(f"bench --json --time 6s --preset {preset}"))
        for phase in results["phases"]:
            speed, least = phase["frames_per_second"], LEAST_SPEEDS.get((preset, phase["name"]), 0)
            trial.expect(f"{preset} {phase['name']}, frames/s", speed, speed >= least)
            print({name: round(share, 2) for name, share in phase["time_shares"].items()})
        print(*results["feeding"], sep="\n")


def floors(trial: Trial) -> None:
    """In a home of its own, since the pipeline starts from nothing."""
    alone = Trial(trial.program, f"{trial.home}/floors")
    alone.misses = trial.misses
    try:
        alone.pipeline("gpu", least_floor=24, most_minutes=10)
    finally:
        alone.close()


if __name__ == "__main__":
    run_parts([checks, speeds, floors], *sys.argv[1:])
