"""One tower."""

from typing import Any, SupportsIndex

import gymnasium
from gymnasium.error import ResetNeeded

from towerctl._arguments import Choices, whole
from towerctl._games import METADATA, TRAINING_SEEDS, Frames, Games
from towerctl._native import DEFAULT_FLOORS


class TowerEnv(gymnasium.Env[Frames, SupportsIndex]):
    """The built-in tower, seen as 84x84 RGB frames.

    Args:
        actions: 12 for those of towerctl's policies, or 54 for all of the game's.
        tower_seed: The tower, or several to draw from for each episode.
        start_floor: The floor to start on, or several to draw from.
        total_floors: Clearing this many floors finishes the game.
        dense_reward: Whether keys and doors pay 0.1. A floor always pays 1.
        render_mode: "rgb_array" or None.

    `reset` takes `tower_seed` and `start_floor` as options, for one episode. `info` has `floor`,
    `keys`, `time_left`, `tower_seed` and `end`, which is None until it says why the episode ended.
    """

    metadata = METADATA

    def __init__(
        self,
        *,
        actions: int = 12,
        tower_seed: Choices = TRAINING_SEEDS,
        start_floor: Choices = 0,
        total_floors: int = DEFAULT_FLOORS,
        dense_reward: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self._games = Games(
            count=1,
            threads=1,
            actions=actions,
            tower_seed=tower_seed,
            start_floor=start_floor,
            total_floors=total_floors,
            dense_reward=dense_reward,
            render_mode=render_mode,
        )
        self._has_begun = False
        self.observation_space = self._games.observation_space
        self.action_space = self._games.action_space
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Frames, dict[str, Any]]:
        [start] = self._games.read_options(options or {})
        super().reset(seed=seed)
        self._games.begin(0, start, self.np_random)
        self._has_begun = True
        frames, readings = self._games.look()
        return frames[0], _only(self._games.info(readings))

    def step(self, action: SupportsIndex) -> tuple[Frames, float, bool, bool, dict[str, Any]]:
        """Once the episode has ended, further steps change nothing and pay nothing."""
        self._require_reset()
        game_actions = self._games.game_actions
        index = whole("action", action, 0, len(game_actions) - 1)
        frames, readings = self._games.step(game_actions[index : index + 1])
        info = _only(self._games.info(readings))
        # The clock is part of the game and is drawn in the frame, so a time-out is terminal too.
        return frames[0], readings["reward"].item(), readings["terminated"].item(), False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset()
        frames, _ = self._games.look()
        return frames[0]

    def get_action_meanings(self) -> list[str]:
        return list(self._games.action_names)

    def _require_reset(self) -> None:
        if not self._has_begun:
            raise ResetNeeded("call reset() first")


def _only(info: dict[str, Any]) -> dict[str, Any]:
    return {name: values.item() for name, values in info.items()}
