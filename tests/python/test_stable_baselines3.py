"""Stable-Baselines3 on the tower, as it comes."""

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

ID = "towerctl:towerctl/Tower-v0"


@pytest.mark.filterwarnings("error")
def test_its_checker_finds_nothing() -> None:
    check_env(gymnasium.make(ID))


def learns_to_leave_the_first_floor(seed: int) -> bool:
    rules = {"tower_seed": 2000, "total_floors": 1, "max_episode_steps": 100}
    # Skipping frames gives four times the episodes for the network's work.
    envs = make_vec_env(ID, 8, seed=0, wrapper_class=MaxAndSkipEnv, env_kwargs=rules)
    PPO("CnnPolicy", envs, n_steps=32, n_epochs=4, gamma=0.9, seed=seed, device="cpu").learn(6000)

    returns = envs.env_method("get_episode_rewards")
    first = np.mean([each[:5] for each in returns])
    last = np.mean([each[-5:] for each in returns])
    print(f"seed {seed} cleared {first:.0%} of its first episodes and {last:.0%} of its last")
    return bool(first < 0.3 and last > 0.8)


def test_ppo_learns() -> None:
    torch.set_num_threads(1)
    # In so short a run, about one seed in four finds the reward too seldom.
    assert any(learns_to_leave_the_first_floor(seed) for seed in range(4))
