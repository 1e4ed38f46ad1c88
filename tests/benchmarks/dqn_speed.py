"""Times our DQN and Stable-Baselines3's in turn, on the same work, and prints the ratio.

Usage: dqn_speed.py PATH/TO/towerctl

Both learn the grid world on one thread with the same network, batch and update ratio. Ours is
timed as a whole job, with its start, its logs and its checkpoint. Theirs is timed in `learn`.
"""

import random
import subprocess
import sys
import tempfile
import time
from typing import Any

import gymnasium
import numpy
import torch
from stable_baselines3 import DQN

STEPS = 40_000
TARGET = 3.0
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


def theirs() -> float:
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        gymnasium.wrappers.TimeLimit(GridWorld(), 100),
        policy_kwargs={"net_arch": [64, 64]},
        buffer_size=STEPS,
        learning_starts=200,
        batch_size=32,
        gamma=0.95,
        train_freq=4,
        target_update_interval=500,
        exploration_fraction=0.5,
        exploration_final_eps=0.01,
        device="cpu",
    )
    started = time.perf_counter()
    model.learn(STEPS)
    return STEPS / (time.perf_counter() - started)


def ours(program: str, extras: bool) -> float:
    settings = [f"{key}={STEPS}" for key in ("max_steps", "buffer_size", "eval_freq")]
    settings += [f"{key}={extras}" for key in ("double_q", "dueling", "prioritized_replay")]
    settings += ["device=cpu", "num_ep_eval=1"]
    with tempfile.TemporaryDirectory() as home:
        command = [program, "--home", home, "start", "dqn", "--preset", "full", "--wait"]
        started = time.perf_counter()
        command += [f"--set={setting}" for setting in settings]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return STEPS / (time.perf_counter() - started)


if __name__ == "__main__":
    baseline, plain, full = theirs(), ours(sys.argv[1], False), ours(sys.argv[1], True)
    print(f"Stable-Baselines3{baseline:32.0f} steps/s")
    print(f"towerctl, the same algorithm{plain:21.0f} steps/s {plain / baseline:5.1f}x")
    print(f"towerctl, double, dueling, prioritized{full:11.0f} steps/s {full / baseline:5.1f}x")
    sys.exit(plain < TARGET * baseline)
