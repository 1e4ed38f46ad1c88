"""The vector environment, against Gymnasium's own over the single one."""

import multiprocessing
import sys
import threading
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import towerctl

ID = "towerctl/Tower-v0"
COUNT = 5


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_gives_what_a_sync_vector_env_gives(mode: AutoresetMode, threads: int) -> None:
    # Floor 0 is then the last, and running ahead often clears it before the step limit.
    rules: Any = {"total_floors": 1, "max_episode_steps": 40, "render_mode": "rgb_array"}
    ours = gymnasium.make_vec(ID, COUNT, autoreset_mode=mode, num_threads=threads, **rules)
    theirs = gymnasium.make_vec(ID, COUNT, "sync", {"autoreset_mode": mode}, **rules)
    assert isinstance(ours, towerctl.TowerVectorEnv)
    assert ours.metadata == theirs.metadata
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert data_equivalence(ours.reset(seed=7), theirs.reset(seed=7), exact=True)

    rng = np.random.default_rng(0)
    terminations = truncations = 0
    for _ in range(400):
        actions = rng.choice([6, 6, 6, 6, 7, 8, 10], COUNT)
        step = ours.step(actions)
        assert data_equivalence(step, theirs.step(actions), exact=True)
        _, _, terminated, truncated, _ = step
        terminations += terminated.sum()
        truncations += truncated.sum()
        if mode == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)]
            assert data_equivalence(resets[0], resets[1], exact=True)
    assert terminations >= 3 and truncations >= 3
    assert data_equivalence(ours.render(), theirs.render(), exact=True)


def test_each_tower_can_have_its_own_start() -> None:
    envs = gymnasium.make_vec(ID, 3)
    _, info = envs.reset(options={"tower_seed": range(1001, 1004), "start_floor": 5})
    assert info["tower_seed"].tolist() == [1001, 1002, 1003]
    assert info["floor"].tolist() == [5, 5, 5]


def test_gymnasiums_wrappers_count_its_episodes() -> None:
    envs = RecordEpisodeStatistics(gymnasium.make_vec(ID, 2, max_episode_steps=3))
    envs.reset(seed=0)
    for _ in range(8):
        envs.step(np.zeros(2, int))
    assert list(envs.length_queue) == [3] * 4


def test_other_threads_run_during_a_step() -> None:
    envs = towerctl.TowerVectorEnv(256, num_threads=1)
    envs.reset(seed=0)
    towers = envs._games._towers
    actions = np.zeros(256, np.int8)
    frames = np.zeros((256, 84, 84, 3), np.uint8)
    saw_half_of_a_step = threading.Event()

    def step_until_seen() -> None:
        for _ in range(2000):
            frames[[0, -1]] = 0
            towers.step(actions, frames)
            if saw_half_of_a_step.is_set():
                return

    stepper = threading.Thread(target=step_until_seen)
    stepper.start()
    # A pixel of the time bar. Both are read by one call, which holds the GIL.
    ends = frames.data.cast("B")[7 * 84 * 3 + 1 :: 255 * 84 * 84 * 3]
    while stepper.is_alive():
        if ends.tolist() == [255, 0]:
            saw_half_of_a_step.set()
    assert saw_half_of_a_step.is_set()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_steps_in_a_forked_process() -> None:
    envs = towerctl.TowerVectorEnv(4, num_threads=2)
    envs.reset(seed=0)

    def exit_with_ticks_spent() -> None:
        sys.exit(3000 - int(envs.step([0] * 4)[4]["time_left"][3]))

    child = multiprocessing.get_context("fork").Process(target=exit_with_ticks_spent, daemon=True)
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 5


def test_a_bad_call_is_refused_and_leaves_the_games_as_they_were() -> None:
    with pytest.raises(ValueError, match="num_envs must be at least 1, not 0"):
        towerctl.TowerVectorEnv(0)
    with pytest.raises(ValueError, match="autoreset_mode must be one of 'NextStep'"):
        towerctl.TowerVectorEnv(autoreset_mode="never")
    envs = towerctl.TowerVectorEnv(2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    with pytest.raises(ValueError, match="seed has 3 values, and there are 2 environments"):
        envs.reset(seed=[1, 2, 3])
    with pytest.raises(ValueError, match="reset_mask must be 2 booleans"):
        envs.reset(options={"reset_mask": [0, 1]})
    with pytest.raises(ValueError, match=r"actions must have the shape \(2,\), not \(3,\)"):
        envs.step([0, 0, 0])
    with pytest.raises(ValueError, match="an action must be from 0 to 11, not -1"):
        envs.step([0, -1])
    with pytest.raises(TypeError, match="actions must be integers, not float64"):
        envs.step([0.0, 1.0])
    assert envs.step([0, 0])[4]["time_left"].tolist() == [2995, 2995]
    with pytest.raises(ResetNeeded, match=r"environments \[0, 1\] have ended"):
        envs.step([0, 0])
