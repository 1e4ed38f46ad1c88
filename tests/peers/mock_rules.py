"""A tiny game whose every number can be predicted, and the faults that a test can order."""

import io
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

# The floor is cleared on this step, and the episode ends on the last.
FLOOR_STEP = 3
LAST_STEP = 6
# From this seed on, the only reward is 0.1 for each step forward, all paid on the last step.
PAYING_SEEDS = 99000


@dataclass
class Episode:
    """Ends with the time out on an even seed, and with a death on an odd one."""

    seed: int
    floor: int
    side: int
    steps: int = 0
    action: int = 0
    forward_steps: int = 0

    def step(self, branches: list[float]) -> None:
        strides = (18, 6, 3, 1)
        self.action = int(sum(a * b for a, b in zip(branches, strides, strict=True)))
        self.steps += 1
        self.forward_steps += branches[0] == 1
        self.floor += self.steps == FLOOR_STEP

    @property
    def done(self) -> bool:
        return self.steps == LAST_STEP

    @property
    def reward(self) -> float:
        if self.seed >= PAYING_SEEDS:
            return 0.1 * self.forward_steps * self.done
        return float(self.steps == FLOOR_STEP)

    def vector(self) -> list[float]:
        keys = [float(count == self.steps % 6) for count in range(6)]
        first_time = 3000 if self.seed % 2 else 5 * LAST_STEP
        return [*keys, first_time - 5 * self.steps, self.floor]

    def png(self) -> bytes:
        """Red is the last action. Green and blue are the pixel's row and column."""
        rows = b"".join(bytes([row]) * self.side for row in range(self.side))
        planes = [bytes([self.action]) * self.side**2, rows, bytes(range(self.side)) * self.side]
        bands = [Image.frombytes("L", (self.side, self.side), plane) for plane in planes]
        file = io.BytesIO()
        Image.merge("RGB", bands).save(file, "PNG", compress_level=1)
        return file.getvalue()


def begin(parameters: dict[str, float], side: int) -> Episode:
    """Also logs the parameters, for tests to read."""
    print(json.dumps(parameters), flush=True)
    return Episode(
        int(parameters.get("tower-seed", 0)), int(parameters.get("starting-floor", 0)), side
    )


class Faults:
    """A file of fault names. Each is taken in turn, by whichever launch meets it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.hoard = b""

    def take(self, fault: str) -> bool:
        ordered = self.path.read_text().split() if self.path.exists() else []
        if ordered[:1] != [fault]:
            return False
        self.path.write_text(" ".join(ordered[1:]))
        print(f"mock fault: {fault}", flush=True)
        return True

    def at_launch(self) -> None:
        if self.take("mute"):
            signal.pause()

    def at_reset(self) -> None:
        if self.take("die-on-reset"):
            os._exit(3)

    def at_step(self) -> None:
        if self.take("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.take("bloat"):
            self.hoard = b"x" * 300_000_000
        elif self.hoard:
            # Episodes go by until the game is next weighed, and only the log's tail is kept.
            print("mock fault: still bloated", flush=True)
        if self.take("spin"):
            # Neither politeness nor ending the game alone is enough to clean this up.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.Popen(["sleep", "1000"])
            os.nice(19)
            while True:
                pass
