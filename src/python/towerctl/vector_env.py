"""Many towers, stepped on threads."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from towerctl._arguments import Choices, is_list, one_each, whole
from towerctl._games import HOLD, METADATA, TRAINING_SEEDS, Frames, Games, Start
from towerctl._native import DEFAULT_FLOORS

Flags = NDArray[np.bool_]


class TowerVectorEnv(VectorEnv[Frames, ArrayLike, NDArray[Any]]):
    """Gives what Gymnasium's `SyncVectorEnv` gives over `TowerEnv`, whose arguments it takes.

    Args:
        num_envs: The number of towers.
        num_threads: By default, the cores that this process may use.
        autoreset_mode: Any of Gymnasium's three.
        max_episode_steps: An episode is truncated after this many steps.

    An option of `reset` may also be a list, with a value for each tower.
    """

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        *,
        num_threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        actions: int = 12,
        tower_seed: Choices = TRAINING_SEEDS,
        start_floor: Choices = 0,
        total_floors: int = DEFAULT_FLOORS,
        dense_reward: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = whole("num_envs", num_envs, 1)
        if num_threads is None:
            num_threads = len(os.sched_getaffinity(0))
        self._games = Games(
            count=self.num_envs,
            threads=whole("num_threads", num_threads, 1),
            actions=actions,
            tower_seed=tower_seed,
            start_floor=start_floor,
            total_floors=total_floors,
            dense_reward=dense_reward,
            render_mode=render_mode,
        )
        self.autoreset_mode = _read_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = render_mode
        self.single_observation_space = self._games.observation_space
        self.single_action_space = self._games.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._step_limit = np.inf
        if max_episode_steps is not None:
            self._step_limit = whole("max_episode_steps", max_episode_steps, 1)
        self._rngs = [seeding.np_random()[0] for _ in range(self.num_envs)]
        self._steps = np.zeros(self.num_envs, np.int64)
        self._has_begun = np.zeros(self.num_envs, np.bool_)
        self._has_ended = np.zeros(self.num_envs, np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Frames, dict[str, Any]]:
        """Tower `i` gets `seed + i`. The option `reset_mask` picks the towers to reset."""
        options = options or {}
        starts = self._games.read_options(options, ["reset_mask"])
        mask = np.asarray(options.get("reset_mask", self._all()))
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}")
        if not (mask | self._has_begun).all():
            raise ResetNeeded("the first reset() must reset every environment")
        seeds = one_each("seed", seed, self.num_envs)
        seeds = [None if it is None else whole("seed", it, 0) for it in seeds]
        if seed is not None and not is_list(seed):
            super().reset(seed=seeds[0])
            seeds = [first + index for index, first in enumerate(seeds)]

        for index in np.flatnonzero(mask).tolist():
            if seeds[index] is not None:
                self._rngs[index], _ = seeding.np_random(seeds[index])
            self._begin(index, starts[index])
        frames, readings = self._games.look()
        return frames, _masked(self._games.info(readings), mask)

    def step(
        self, actions: ArrayLike
    ) -> tuple[Frames, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        self._require_reset()
        game_actions = self._read_actions(actions)
        if self.autoreset_mode == AutoresetMode.DISABLED and self._has_ended.any():
            ended = np.flatnonzero(self._has_ended).tolist()
            raise ResetNeeded(f"environments {ended} have ended: reset them with reset_mask")
        self._steps += 1
        if self._has_ended.any():
            game_actions[self._has_ended] = HOLD
            self._begin_ended()

        frames, readings = self._games.step(game_actions)
        info = self._games.info(readings)
        truncated = self._steps >= self._step_limit
        self._has_ended = readings["terminated"] | truncated
        final = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._has_ended.any():
            final = self._describe_ends(frames, info)
            self._begin_ended()
            frames, first_readings = self._games.look()
            info = self._games.info(first_readings)
        infos = _masked(info, self._all()) | final
        return frames, readings["reward"], readings["terminated"], truncated, infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset()
        frames, _ = self._games.look()
        return tuple(frames)

    def _all(self) -> Flags:
        return np.ones(self.num_envs, np.bool_)

    def _require_reset(self) -> None:
        if not self._has_begun.all():
            raise ResetNeeded("call reset() first")

    def _read_actions(self, actions: ArrayLike) -> NDArray[np.int8]:
        indices = np.asarray(actions)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"actions must be integers, not {indices.dtype}")
        if indices.shape != (self.num_envs,):
            raise ValueError(f"actions must have the shape ({self.num_envs},), not {indices.shape}")
        for extreme in indices.min(), indices.max():
            whole("an action", extreme, 0, len(self._games.game_actions) - 1)
        return self._games.game_actions.take(indices)

    def _begin(self, index: int, start: Start) -> None:
        self._games.begin(index, start, self._rngs[index])
        self._steps[index] = 0
        self._has_begun[index] = True
        self._has_ended[index] = False

    def _begin_ended(self) -> None:
        for index in np.flatnonzero(self._has_ended).tolist():
            self._begin(index, Start())

    def _describe_ends(self, frames: Frames, info: dict[str, NDArray[Any]]) -> dict[str, Any]:
        last_frames = np.full(self.num_envs, None, object)
        for index in np.flatnonzero(self._has_ended):
            last_frames[index] = frames[index].copy()
        ends = {"final_obs": last_frames, "final_info": _masked(info, self._has_ended)}
        return ends | {f"_{name}": self._has_ended.copy() for name in ends}


def _read_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        known = ", ".join(repr(it.value) for it in AutoresetMode)
        raise ValueError(f"autoreset_mode must be one of {known}, not {mode!r}") from None


def _masked(info: dict[str, NDArray[Any]], mask: Flags) -> dict[str, Any]:
    """In Gymnasium's form: `_name` says which towers have a value, and the others' are blank."""
    if not mask.all():
        for values in info.values():
            values[~mask] = None if values.dtype == object else 0
    return info | {f"_{name}": mask.copy() for name in info}
