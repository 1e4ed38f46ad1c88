"""Environments as a user might write them, for tests/end_to_end/gym.rs."""

import ctypes
import os
import threading
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Ends(gymnasium.Env[Any, Any]):
    """Pays 1 and ends at once: action 5 terminates, and action 6 is truncated."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2, start=5)

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        self.has_ended = False
        return 0, {}

    def step(self, action: Any) -> Step:
        assert action in (5, 6) and not self.has_ended
        self.has_ended = True
        return 0, 1.0, action == 5, action == 6, {}


class Halves(gymnasium.Env[Any, Any]):
    """Shows an image with its channels first, and pays for naming the one that is lit."""

    observation_space = spaces.Box(0, 255, (2, 8, 9), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, **_: Any) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def show(self) -> Any:
        self.lit = self.np_random.integers(2)
        image = self.np_random.integers(100, size=(2, 8, 9), dtype=np.uint8)
        image[self.lit] += 150
        return image

    def step(self, action: Any) -> Step:
        self.steps += 1
        reward = float(action == self.lit)
        return self.show(), reward, self.steps == 4, False, {}


class Faulty(gymnasium.Env[Any, Any]):
    """Fails as the first word of the file `faults` says, and takes that word out."""

    action_space = spaces.Discrete(2)

    def __init__(self, size: int = 1) -> None:
        self.size = int(os.environ.get("SIZE", size))
        self.observation_space = spaces.Box(0, 1, (self.size,))

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        print("a new episode")
        return np.random.random(self.size).astype(np.float32), {}

    def step(self, action: Any) -> Step:
        fault, _, later = Path("faults").read_text().partition(" ")
        if fault:
            Path("faults").write_text(later)
        if fault == "raise":
            raise ValueError("the \x1b[31mrobot fell over")
        if fault == "hang":
            print("hanging")
            threading.Event().wait()
        if fault == "crash":
            ctypes.string_at(0)
        if fault == "exit":
            os._exit(3)
        seen = np.zeros(self.size + (fault == "shape"), np.float32)
        return seen, np.nan if fault == "nan" else 0.0, False, False, {}


gymnasium.register("Halves-v0", "own_envs:Halves")
