from typing import TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

VERSION: str
FRAME_SIDE: int
MAX_FLOORS: int
DEFAULT_FLOORS: int
MAX_SEED: int
TRAINING_SEEDS: tuple[int, int]
ACTION_NAMES: list[str]
POLICY_ACTIONS: list[int]

@type_check_only
class Readings(TypedDict):
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    floor: NDArray[np.int64]
    keys: NDArray[np.int64]
    time_left: NDArray[np.int64]
    end: list[str | None]

@final
class Towers:
    def __new__(cls, count: int, threads: int) -> Self: ...
    def begin(
        self, index: int, seed: int, floor: int, total_floors: int, dense_reward: bool
    ) -> None: ...
    def step(self, actions: NDArray[np.int8], frames: NDArray[np.uint8]) -> Readings: ...
