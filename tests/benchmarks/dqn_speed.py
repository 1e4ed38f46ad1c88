"""Times our DQN and Stable-Baselines3's in turn, on the same work, and prints the ratio.

Usage: dqn_speed.py PATH/TO/towerctl

Both learn on one thread with the same network, batch and update ratio, and neither evaluates as it
goes. Ours is timed as a whole job, with its start, its logs and its checkpoint. Theirs is timed in
`learn`. Our Gymnasium environment is a second process, so that case is also held to one core.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import gymnasium
import numpy
import torch
from stable_baselines3 import DQN

STEPS = 40_000
TARGET = 3.0
PRESET = Path(__file__).parents[2] / "config/dqn.toml"
MOVES = [(0, 1), (0, -1), (-1, 0), (1, 0)]
PRIZES = {(4, 3): -10.0, (4, 6): -5.0, (9, 3): 10.0, (8, 8): 3.0}


class GridWorld(gymnasium.Env[Any, Any]):
    observation_space = gymnasium.spaces.Box(1, 10, (2,))
    action_space = gymnasium.spaces.Discrete(len(MOVES))

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        self.cell = (random.randint(1, 10), random.randint(1, 10))
        return numpy.array(self.cell, numpy.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        prize = PRIZES.get(self.cell)
        right, up = MOVES[action] if random.random() < 0.6 else random.choice(MOVES)
        self.cell = (min(max(self.cell[0] + right, 1), 10), min(max(self.cell[1] + up, 1), 10))
        return numpy.array(self.cell, numpy.float32), prize or 0.0, prize is not None, False, {}


def theirs(env: Any, steps: int, **options: Any) -> float:
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [64, 64]},
        train_freq=4,
        device="cpu",
        **options,
    )
    started = time.perf_counter()
    model.learn(steps)
    return steps / (time.perf_counter() - started)


def ours(program: str, steps: int, preset: str, **settings: Any) -> float:
    settings |= {"device": "cpu", "eval_freq": steps, "num_ep_eval": 1}
    with tempfile.TemporaryDirectory() as home:
        command = [program, "--home", home, "start", "dqn", "--preset", preset, "--wait"]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return steps / (time.perf_counter() - started)


def grid_world(program: str) -> list[tuple[str, float]]:
    baseline = theirs(
        gymnasium.wrappers.TimeLimit(GridWorld(), 100),
        STEPS,
        buffer_size=STEPS,
        learning_starts=200,
        batch_size=32,
        gamma=0.95,
        target_update_interval=500,
        exploration_fraction=0.5,
        exploration_final_eps=0.01,
    )

    def with_extras(are_on: bool) -> float:
        extras = dict.fromkeys(["double_q", "dueling", "prioritized_replay"], are_on)
        return ours(program, STEPS, "full", max_steps=STEPS, buffer_size=STEPS, **extras)

    return [
        ("Stable-Baselines3", baseline),
        ("towerctl, the same algorithm", with_extras(False)),
        ("towerctl, double, dueling, prioritized", with_extras(True)),
    ]


def cartpole(program: str) -> list[tuple[str, float]]:
    preset = tomllib.loads(PRESET.read_text())["dqn"]["gym"]
    steps = preset["train_start"] + preset["max_steps"]
    baseline = theirs(
        "CartPole-v1",
        steps,
        buffer_size=preset["buffer_size"],
        learning_starts=preset["train_start"],
        batch_size=preset["batch_size"],
        target_update_interval=preset["target_update_freq"],
        exploration_fraction=preset["eps_fraction"],
        exploration_final_eps=preset["eps_end"],
    )
    return [
        ("Stable-Baselines3", baseline),
        ("towerctl, the default preset", ours(program, steps, "quick", problem="gym:CartPole-v1")),
    ]


def meets_target(title: str, speeds: list[tuple[str, float]]) -> bool:
    """The first speed is the baseline, and the second has the target."""
    print(title)
    baseline = speeds[0][1]
    for name, speed in speeds:
        print(f"  {name:40}{speed:7.0f} steps/s {speed / baseline:5.1f}x", flush=True)
    return speeds[1][1] >= TARGET * baseline


if __name__ == "__main__":
    cores = os.sched_getaffinity(0)
    results = [meets_target("The grid world", grid_world(sys.argv[1]))]
    results.append(meets_target(f"CartPole-v1 on {len(cores)} cores", cartpole(sys.argv[1])))
    os.sched_setaffinity(0, [min(cores)])
    results.append(meets_target("CartPole-v1 on one core", cartpole(sys.argv[1])))
    sys.exit(not all(results))
