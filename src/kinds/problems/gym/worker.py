"""Serves one Gymnasium environment to towerctl, on the socket that is its standard input.

It runs in the user's Python, which need not have towerctl. link.rs describes the messages.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import importlib.util
import json
import os
import signal
import struct
import sys
import traceback
from typing import Any

REQUEST = struct.Struct("<?I")
OUTCOME = struct.Struct("<xd??")


class Refusal(Exception):
    """Says all that the user needs, without a traceback."""


def make(name: str, kwargs: dict[str, Any]) -> Any:
    """`name` is ID, MODULE:ID, or MODULE:NAME for a class or function that makes an environment."""
    try:
        import gymnasium
    except ImportError as error:
        advice = "Run `pip install gymnasium` there, or put another python first on PATH"
        raise Refusal(f"{sys.executable} cannot import gymnasium: {error}. {advice}") from None

    module, _, env_id = name.rpartition(":")
    namespace = env_id.rpartition("/")[0]
    try:
        if module:
            factory = getattr(importlib.import_module(module), env_id, None)
            if callable(factory) and env_id not in gymnasium.registry:
                return factory(**kwargs)
        elif namespace.isidentifier() and importlib.util.find_spec(namespace):
            # Importing a package such as towerctl registers the ids under its name.
            importlib.import_module(namespace)
        return gymnasium.make(env_id, **kwargs)
    except gymnasium.error.UnregisteredEnv as error:
        advice = "If a module registers it, name that too, as in gym:MODULE:ID"
        raise Refusal(f"{str(error).strip()} {advice}") from None
    except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        raise Refusal(f"{sys.executable} lacks a package: {error}") from None


def describe(env: Any) -> dict[str, Any]:
    from gymnasium import Env, spaces

    if not isinstance(env, Env):
        raise Refusal(f"it is a {type(env).__name__}, and not a gymnasium.Env")
    actions = env.action_space
    if not isinstance(actions, spaces.Discrete):
        raise Refusal(f"its actions are {actions}, and deep Q-learning needs Discrete ones")
    seen = env.observation_space
    if isinstance(seen, (spaces.Box, spaces.MultiBinary)):
        shape = seen.shape or (1,)
    elif isinstance(seen, (spaces.Discrete, spaces.MultiDiscrete)):
        shape = (spaces.flatdim(seen),)
    else:
        raise Refusal(
            f"its observations are {seen}, and not Box, Discrete, MultiDiscrete or MultiBinary. "
            "Gymnasium's FlattenObservation makes a Box of a Tuple or a Dict"
        )
    if len(shape) > 3 or 0 in shape:
        raise Refusal(f"its observations have the shape {shape}, which is no vector or image")
    is_bytes = isinstance(seen, spaces.Box) and seen.dtype == "uint8" and (seen.high == 255).all()
    return {
        "shape": [int(size) for size in shape],
        "pixels": bool(is_bytes),
        "channels_first": len(shape) == 3 and bool(shape[0] < min(shape[1:])),
        "actions": int(actions.n),
        "first_action": int(actions.start),
        "step_limit": getattr(env.spec, "max_episode_steps", None),
    }


def serve(env: Any, requests: Any, replies: Any) -> None:
    import numpy
    from gymnasium import spaces

    described = describe(env)
    replies.write(b"\0" + json.dumps(described).encode() + b"\n")
    replies.flush()
    space = env.observation_space
    is_one_hot = isinstance(space, (spaces.Discrete, spaces.MultiDiscrete))
    shape = tuple(described["shape"])
    dtype = numpy.dtype("u1" if described["pixels"] else "<f4")

    while request := requests.read(REQUEST.size):
        is_reset, number = REQUEST.unpack(request)
        if is_reset:
            seen, _ = env.reset(seed=number)
            outcome = OUTCOME.pack(0.0, False, False)
        else:
            seen, reward, terminated, truncated, _ = env.step(described["first_action"] + number)
            outcome = OUTCOME.pack(reward, terminated, truncated)
        seen = numpy.asarray(spaces.flatten(space, seen) if is_one_hot else seen, dtype)
        if (seen.shape or (1,)) != shape:
            raise Refusal(f"an observation has the shape {seen.shape}, and its space {shape}")
        if described["channels_first"]:
            seen = seen.transpose(1, 2, 0)
        replies.write(outcome + seen.tobytes())
        replies.flush()


def main() -> None:
    # The environment, and whatever it starts, must not read the requests.
    link = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable(link, all_threads=False)
    faulthandler.register(signal.SIGUSR1, link, all_threads=False, chain=True)
    requests = os.fdopen(link, "rb", closefd=False)
    replies = os.fdopen(link, "wb", closefd=False)
    env = None
    try:
        env = make(sys.argv.pop(), json.loads(os.environ.pop("TOWERCTL_GYM_KWARGS")))
        serve(env, requests, replies)
    except Exception as error:
        text = str(error) if isinstance(error, Refusal) else traceback.format_exc()
        replies.write(text.encode(errors="replace"))
        replies.flush()
    # The first failure is the one to report.
    with contextlib.suppress(Exception):
        if env is not None:
            env.close()


if __name__ == "__main__":
    main()
