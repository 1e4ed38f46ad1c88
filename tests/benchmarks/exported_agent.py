"""Plays an exported agent on the towers that `eval` played it on, and compares their floors.

Usage: exported_agent.py PATH/TO/towerctl [HOME]

HOME has a finished pipeline. Without it, the quick pipeline runs first.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch


def play(agent: Any, seeds: list[int]) -> Any:
    """The floor reached on each tower, with all of them in one batch."""
    envs = gymnasium.make_vec("towerctl:towerctl/Tower-v0", len(seeds))
    frames, _ = envs.reset(options={"tower_seed": seeds})
    state = agent.initial_state(len(seeds))
    actions = np.zeros(len(seeds), int)
    rewards = np.zeros(len(seeds))
    floors = np.zeros(len(seeds), int)
    playing = np.arange(len(seeds))
    while len(playing):
        inputs = [torch.from_numpy(each[playing]) for each in (frames, actions, rewards)]
        logits, _, state = agent(*inputs, state)
        actions[playing] = torch.multinomial(logits.softmax(1), 1)[:, 0].numpy()
        frames, rewards, terminated, _, info = envs.step(actions)
        floors[playing] = info["floor"][playing]
        goes_on = ~terminated[playing]
        playing = playing[goes_on]
        state = state[goes_on]
    return floors


def margin(values: Any) -> float:
    """Half of the 95% interval of their mean."""
    return float(1.96 * np.std(values, ddof=1) / np.sqrt(len(values)))


def main(program: str, given_home: str | None = None) -> bool:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(given_home or f"{scratch}/home")
        towerctl = [program, "--home", str(home)]
        if given_home is None:
            subprocess.run([*towerctl, "pipeline", "--wait"], check=True, stdout=subprocess.DEVNULL)
        file = f"{scratch}/agent.pt"
        subprocess.run([*towerctl, "checkpoints", "export", "low", file, "--tail=tail"], check=True)
        agent = torch.jit.load(file)
        lines = (home / "runs/eval/episodes.jsonl").read_text().splitlines()
    episodes = [json.loads(line) for line in lines]

    scored = np.array([episode["floor"] for episode in episodes])
    played = play(agent, [episode["seed"] for episode in episodes])

    for name, floors in ("eval", scored), ("Python", played), ("Difference", played - scored):
        print(f"{name:10} {floors.mean():6.2f} ± {margin(floors):.2f}")
    # Three standard errors, since each draws its own actions.
    return bool(abs(np.mean(played - scored)) < 1.5 * margin(played - scored))


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
