"""Times the tower's vector environment and ale-py's in turn, on one core and on two.

Each takes random actions in 64 games, and gives 84x84 RGB frames with one game step for each.
A figure is the best of several short rounds, which the programs take in turn.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv

GAMES = 64
ROUNDS = 5
SECONDS = 1.0
TARGET = 15_000
TARGET_SCALING = 1.7


def tower(threads: int) -> Any:
    every_floor = range(25)
    return gymnasium.make_vec(
        "towerctl:towerctl/Tower-v0", GAMES, num_threads=threads, start_floor=every_floor
    )


def atari(threads: int) -> Any:
    plain: Any = {"frameskip": 1, "stack_num": 1, "grayscale": False, "maxpool": False}
    return AtariVectorEnv("breakout", GAMES, num_threads=threads, **plain)


def steps_per_second(make: Callable[[int], Any], cores: list[int]) -> float:
    # Threads inherit this when they start.
    os.sched_setaffinity(0, cores)
    envs = make(len(cores))
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    steps = 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        envs.step(rng.integers(envs.single_action_space.n, size=GAMES))
        steps += GAMES
    envs.close()
    return steps / elapsed


def main() -> bool:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("this needs two cores")
    cases = [(make, used) for make in (tower, atari) for used in (cores[:1], cores)]
    rounds = [[steps_per_second(*case) for case in cases] for _ in range(ROUNDS)]
    ours, ours_on_two, theirs, theirs_on_two = np.max(rounds, axis=0).tolist()
    print("Steps/s      One core  Two cores  Scaling")
    print(f"towerctl   {ours:10.0f} {ours_on_two:10.0f} {ours_on_two / ours:8.2f}")
    print(f"ale-py     {theirs:10.0f} {theirs_on_two:10.0f} {theirs_on_two / theirs:8.2f}")
    print(f"Ratio      {ours / theirs:10.1f} {ours_on_two / theirs_on_two:10.1f}")
    return bool(ours >= TARGET and ours_on_two >= TARGET_SCALING * ours)


if __name__ == "__main__":
    sys.exit(not main())
