"""Times towerctl and a plain PyTorch baseline in turn, on the `full` preset, and prints the ratios.

On a GPU it also times the `gpu` preset, and each preset's fine-tune in tuned PyTorch.

Usage: speed.py PATH/TO/towerctl [SECONDS FOR EACH PHASE]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from baseline_phases import DEVICE, MINIBATCHES, ROLLOUT_STEPS, Recipe

SECONDS = int(sys.argv[2]) if len(sys.argv) > 2 else 12


def tuned_speed(preset: str) -> float:
    sizes = {"gpu": "512 64 32 2048", "full": "8 512 48 256"}[preset].split()
    script = Path(__file__).with_name("tuned_finetune.py")
    output = subprocess.check_output([sys.executable, "-B", script, *sizes], input="\n", text=True)
    return float(output.split()[-1])


def speed(update: Callable[[], int]) -> float:
    """The median frames a second over its updates, as `towerctl bench` takes it."""
    speeds: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < deadline:
        speeds.append(update() / (time.perf_counter() - started))
    return statistics.median_high(speeds)


def print_ratios(results: Any, baseline: dict[str, float]) -> None:
    rate, steps = results["matrix_flops"], results["tower_steps_per_second"]
    high = results["high_tower_steps_per_second"]
    print(f"matrices {rate / 1e9:.0f} GFLOP/s")
    print(f"tower {steps:.0f} steps/s, and {high:.0f} on floors 60 to 99")
    for feeding in results["feeding"]:
        print("feeding:", ", ".join(f"{name} {figure:.0f}" for name, figure in feeding.items()))
    print(f"{'phase':14}{'PyTorch':>9}{'towerctl':>10}{'ratio':>8}{'of matrix rate':>16}")
    for phase in results["phases"]:
        ours, theirs = phase["frames_per_second"], baseline[phase["name"].split("-")[0]]
        figures = f"{theirs:9.1f}{ours:10.1f}{ours / theirs:7.1f}x{phase['flops'] / rate:16.0%}"
        print(f"{phase['name']:14}{figures}")


def main(program: str, home: str) -> None:
    def towerctl(line: str) -> str:
        command = [program, "--home", home, *line.split()]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    towerctl("start demos --wait --set stop.updates=6 --set steps=192 --set labels=100")
    towerctl("supervisor stop")
    recipe = Recipe(Path(home))
    # Untimed, so that no phase pays for libtorch's first calls or for growing the heap.
    recipe.train_clone()
    updates = [recipe.train_classifier, recipe.train_clone, recipe.train_finetune]
    baseline = dict(zip(["classifier", "clone", "finetune"], map(speed, updates), strict=True))

    if DEVICE == "cuda":
        presets = ["gpu", "full"]
    else:
        # An eighth of the published rollout, with the same batches and as many passes over it.
        full = f"full --set finetune.steps={ROLLOUT_STEPS} --set minibatches={MINIBATCHES}"
        has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        presets = [f"{full} --set precision={it}" for it in ["fp32", "bf16"][: 1 + has_bf16]]
    for preset in presets:
        results = json.loads(towerctl(f"bench --json --time {SECONDS}s --preset {preset}"))
        print(f"\n{preset.split()[0]}, {results['compute']}")
        print_ratios(results, baseline)
        if DEVICE == "cuda":
            ours, theirs = results["phases"][-1]["frames_per_second"], tuned_speed(preset)
            print(f"{'tuned PyTorch':14}{theirs:9.1f}{ours:10.1f}{ours / theirs:7.2f}x")


if __name__ == "__main__":
    # Before libtorch starts its threads, which inherit it.
    torch.set_flush_denormal(True)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], folder)
