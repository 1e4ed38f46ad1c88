"""The single environment. tests/end_to_end/python.rs runs these."""

import copy
import pickle
import subprocess
import sys
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import towerctl

ID = "towerctl/Tower-v0"
WAIT = 0
FORWARD = 6


def test_the_tower_goes_up_to_100_floors() -> None:
    _, info = gymnasium.make(ID, total_floors=100, start_floor=99).reset(seed=0)
    assert info["floor"] == 99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", [12, 54])
def test_gymnasiums_checker_finds_nothing(actions: int) -> None:
    check_env(gymnasium.make(ID, actions=actions).unwrapped)


def test_importing_loads_no_torch() -> None:
    program = f"""
import gymnasium, towerctl
gymnasium.make("{ID}").reset()
print(open("/proc/self/maps").read())
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "numpy" in loaded and "libtorch" not in loaded


def test_a_seed_draws_from_the_choices_and_an_option_overrides_them_once() -> None:
    env = gymnasium.make(ID, tower_seed=[7, 9], start_floor=range(3, 5))
    drawn = [env.reset(seed=seed)[1] for seed in range(40)]
    starts = {(info["tower_seed"], info["floor"]) for info in drawn}
    assert starts == {(7, 3), (7, 4), (9, 3), (9, 4)}

    _, info = env.reset(options={"tower_seed": 1001, "start_floor": 20})
    assert info == {"floor": 20, "keys": 0, "time_left": 3000, "tower_seed": 1001, "end": None}
    assert env.reset()[1]["floor"] in (3, 4)


def test_the_towers_of_evaluations_are_held_out() -> None:
    env = gymnasium.make(ID)
    assert min(env.reset(seed=seed)[1]["tower_seed"] for seed in range(300)) >= 2000


def test_a_time_out_terminates() -> None:
    env = gymnasium.make(ID)
    env.reset(seed=0)
    steps = [env.step(WAIT) for _ in range(600)]
    ends = [(terminated, truncated, info["end"]) for _, _, terminated, truncated, info in steps]
    assert ends == [(False, False, None)] * 599 + [(True, False, "time_out")]


def test_the_12_actions_are_every_third_of_the_54() -> None:
    few, every = towerctl.TowerEnv(), towerctl.TowerEnv(actions=54)
    assert few.get_action_meanings() == every.get_action_meanings()[:36:3]
    assert few.get_action_meanings()[FORWARD] == "forward"
    few.reset(seed=3)
    every.reset(seed=3)
    for action in range(12):
        assert np.array_equal(few.step(action)[0], every.step(3 * action)[0])


def test_rendering_gives_the_frame_whatever_was_done_to_the_observation() -> None:
    env = gymnasium.make(ID, render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.step(FORWARD)[0]
    seen = frame.copy()
    frame[:] = 0
    assert seen.any() and np.array_equal(np.asarray(env.render()), seen)


def test_a_copy_plays_on_like_the_original() -> None:
    env = gymnasium.make(ID, start_floor=15)
    env.reset(seed=0)
    env.step(FORWARD)
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    played = [[it.step(action)[0] for action in range(12)] + [it.reset()[0]] for it in copies]
    assert np.array_equal(played[0], played[1]) and np.array_equal(played[0], played[2])


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"actions": 13}, ValueError, "actions must be 12 or 54, not 13"),
        ({"total_floors": 0}, ValueError, "total_floors must be from 1 to"),
        ({"total_floors": 5, "start_floor": 5}, ValueError, "start_floor must be from 0 to 4"),
        ({"start_floor": 1.5}, TypeError, "start_floor must be an integer, not 1.5"),
        ({"tower_seed": range(10**12)}, ValueError, "tower_seed must be from 0 to 99998"),
        ({"tower_seed": [1, -1]}, ValueError, "tower_seed must be from 0 to 99998, not -1"),
        ({"tower_seed": []}, ValueError, "tower_seed must not be empty"),
        ({"dense_reward": "no"}, TypeError, "dense_reward must be True or False"),
        ({"render_mode": "ansi"}, ValueError, "render_mode must be 'rgb_array' or None"),
        ({"floors": 3}, TypeError, "unexpected keyword argument 'floors'"),
    ],
)
def test_a_bad_argument_is_named(arguments: Any, error: type[Exception], text: str) -> None:
    for make in towerctl.TowerEnv, towerctl.TowerVectorEnv:
        with pytest.raises(error, match=text):
            make(**arguments)


def test_a_bad_call_is_refused_and_leaves_the_game_as_it_was() -> None:
    env: Any = towerctl.TowerEnv()
    with pytest.raises(ResetNeeded):
        env.step(WAIT)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="reset has no option 'floor'; it has tower_seed, start"):
        env.reset(options={"floor": 3})
    for action in -1, 12:
        with pytest.raises(ValueError, match=f"action must be from 0 to 11, not {action}"):
            env.step(action)
    with pytest.raises(TypeError, match="action must be an integer"):
        env.step(6.0)
    assert env.step(np.int64(WAIT))[4]["time_left"] == 2995
