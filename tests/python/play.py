"""Plays the game's actions on one tower, and writes the frames and what came with them.

Usage: play.py TOWER_SEED START_FLOOR FRAMES_FILE ACTION...
"""

import json
import sys
from pathlib import Path

import gymnasium

import towerctl  # noqa: F401

seed, floor, path, *actions = sys.argv[1:]
env = gymnasium.make("towerctl/Tower-v0", actions=54, tower_seed=int(seed), start_floor=int(floor))
with Path(path).open("wb") as frames:
    frames.write(env.reset()[0].tobytes())
    for action in actions:
        frame, reward, _, _, info = env.step(int(action))
        frames.write(frame.tobytes())
        print(json.dumps([reward, info["floor"], info["keys"], info["time_left"], info["end"]]))
