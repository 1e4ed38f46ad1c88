"""What the single and the vector environment share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from towerctl import _native
from towerctl._arguments import Choices, choices, one_each, whole

if TYPE_CHECKING:
    from towerctl._native import Readings

Frames = NDArray[np.uint8]

FRAME_SHAPE = (_native.FRAME_SIDE, _native.FRAME_SIDE, 3)
METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}
TRAINING_SEEDS = range(_native.TRAINING_SEEDS[0], _native.TRAINING_SEEDS[1] + 1)
# The game's numbers of the actions, by the size of the action space.
ACTION_SETS = {len(it): it for it in (_native.POLICY_ACTIONS, range(len(_native.ACTION_NAMES)))}
# In place of an action, for a tower that is only to be drawn.
HOLD = -1


class Start(NamedTuple):
    """What `reset` was asked for. The rest is drawn."""

    tower_seed: int | None = None
    start_floor: int | None = None


class Games:
    """Some towers with the same rules. `TowerEnv` describes the arguments."""

    def __init__(
        self,
        count: int,
        threads: int,
        *,
        actions: int,
        tower_seed: Choices,
        start_floor: Choices,
        total_floors: int,
        dense_reward: bool,
        render_mode: str | None,
    ) -> None:
        if not isinstance(actions, int | np.integer) or actions not in ACTION_SETS:
            sizes = " or ".join(map(str, ACTION_SETS))
            raise ValueError(f"actions must be {sizes}, not {actions!r}")
        if not isinstance(dense_reward, bool | np.bool_):
            raise TypeError(f"dense_reward must be True or False, not {dense_reward!r}")
        if render_mode not in [None, *METADATA["render_modes"]]:
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self._total_floors = whole("total_floors", total_floors, 1, _native.MAX_FLOORS)
        self._seed_choices = choices("tower_seed", tower_seed, _native.MAX_SEED)
        self._floor_choices = choices("start_floor", start_floor, self._total_floors - 1)
        self._dense_reward = bool(dense_reward)
        self._towers = _native.Towers(count, threads)
        self._count = count
        self.game_actions = np.array(ACTION_SETS[actions], np.int8)
        self.action_names = [_native.ACTION_NAMES[action] for action in self.game_actions]
        self.tower_seeds = np.zeros(count, np.int64)
        self.observation_space = spaces.Box(0, 255, FRAME_SHAPE, np.uint8)
        self.action_space: spaces.Discrete[np.int64] = spaces.Discrete(actions)

    def read_options(self, options: Mapping[str, Any], others: Iterable[str] = ()) -> list[Start]:
        """Each tower's start. `others` are options that the caller reads."""
        known = [*Start._fields, *others]
        for name in options:
            if name not in known:
                raise ValueError(f"reset has no option {name!r}; it has {', '.join(known)}")

        def read(name: str, highest: int) -> list[int | None]:
            values = one_each(name, options.get(name), self._count)
            return [None if it is None else whole(name, it, 0, highest) for it in values]

        seeds = read("tower_seed", _native.MAX_SEED)
        return list(map(Start, seeds, read("start_floor", self._total_floors - 1)))

    def begin(self, index: int, start: Start, rng: np.random.Generator) -> None:
        seed, floor = start
        if seed is None:
            seed = _draw(self._seed_choices, rng)
        if floor is None:
            floor = _draw(self._floor_choices, rng)
        self._towers.begin(index, seed, floor, self._total_floors, self._dense_reward)
        self.tower_seeds[index] = seed

    def step(self, game_actions: NDArray[np.int8]) -> tuple[Frames, Readings]:
        frames = np.empty((self._count, *FRAME_SHAPE), np.uint8)
        return frames, self._towers.step(game_actions, frames)

    def look(self) -> tuple[Frames, Readings]:
        return self.step(np.full(self._count, HOLD, np.int8))

    def info(self, readings: Readings) -> dict[str, NDArray[Any]]:
        return {
            "floor": readings["floor"],
            "keys": readings["keys"],
            "time_left": readings["time_left"],
            "tower_seed": self.tower_seeds.copy(),
            "end": np.array(readings["end"], object),
        }


def _draw(numbers: Sequence[int], rng: np.random.Generator) -> int:
    """`rng.choice` would first make an array of a range."""
    return numbers[int(rng.integers(len(numbers)))]
