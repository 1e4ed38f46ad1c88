"""Runs an exported agent in plain PyTorch, and prints what it gives as JSON.

Usage: run_export.py FILE.pt recording FRAMES_FILE STEPS_JSON FLOOR...
       run_export.py FILE.pt classify FRAMES_FILE
       run_export.py FILE.pt play ID EPISODES
       run_export.py FILE.pt values OBSERVATIONS_JSON
"""

import json
import sys
from typing import Any

import gymnasium
import numpy as np
import torch


def read_frames(path: str) -> Any:
    return torch.from_numpy(np.fromfile(path, np.uint8)).view(-1, 84, 84, 3)


def recording(agent: Any, path: str, steps: str, *floors: str) -> Any:
    """For each frame, the logits and then the value of an episode from each floor, as one batch."""
    count = len(floors)
    state = torch.cat([agent.initial_state(1, int(floor)) for floor in floors])
    outputs = []
    # Whatever is said to have led to the first frame must not count.
    for frame, (action, reward) in zip(
        read_frames(path), [(3, 1), *json.loads(steps)], strict=True
    ):
        causes = torch.full([count], action), torch.full([count], reward)
        logits, values, state = agent(frame.expand(count, -1, -1, -1), *causes, state)
        outputs.append(torch.column_stack([logits, values]).tolist())
    return outputs


def classify(agent: Any, path: str) -> Any:
    return agent(read_frames(path)).tolist()


def play(agent: Any, env_id: str, episodes: str) -> Any:
    """The return of each episode."""
    env = gymnasium.make(env_id)
    returns = []
    for seed in range(int(episodes)):
        seen, _ = env.reset(seed=seed)
        agent.reset()
        rewards = [0.0]
        ended = False
        while not ended:
            seen, reward, *ends, _ = env.step(agent.act(torch.from_numpy(seen), rewards[-1]))
            rewards.append(float(reward))
            ended = any(ends)
        returns.append(sum(rewards))
    return returns


def values(agent: Any, observations: str) -> Any:
    """Of a Q-network, for observations by time and then by episode."""
    times = torch.tensor(json.loads(observations))
    state = agent.initial_state(times.shape[1])
    outputs = []
    for seen in times:
        action_values, state = agent(seen, state)
        outputs.append(action_values.tolist())
    return outputs


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    file, task, *arguments = sys.argv[1:]
    loaded = torch.jit.load(file).eval()
    assert '"cpu"' not in str(loaded.traced.graph), "it is tied to a device"
    print(json.dumps(globals()[task](loaded, *arguments)))
