"""towerctl's Obstacle Tower as a Gymnasium environment. Importing this registers its id."""

import gymnasium

from towerctl._native import VERSION
from towerctl.env import TowerEnv
from towerctl.vector_env import TowerVectorEnv

__all__ = ["TowerEnv", "TowerVectorEnv"]
__version__ = VERSION

gymnasium.register(
    "towerctl/Tower-v0",
    entry_point="towerctl.env:TowerEnv",
    vector_entry_point="towerctl.vector_env:TowerVectorEnv",
)
