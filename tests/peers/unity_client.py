"""Plays a binary with Unity's own client: unity_client.py BINARY PARAMETERS_JSON ACTIONS_JSON.

Prints a line of JSON for each entry. After an end it steps once more, without a reset.
"""

import json
import socket
import sys
from typing import Any
from unittest import mock

import grpc
import numpy as np
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def loopback_server(*arguments: Any, create: Any = grpc.server) -> Any:
    """Unity's client would listen on every interface."""
    server = create(*arguments)
    listen = server.add_insecure_port
    server.add_insecure_port = lambda address: listen(address.replace("[::]", "127.0.0.1"))
    return server


def show(env: Any, behaviour: str) -> bool:
    """Returns whether the episode is done."""
    running, ended = env.get_steps(behaviour)
    steps = ended if len(ended) else running
    pixels, vector = (255 * steps.obs[0][0]).astype(np.uint8), steps.obs[1][0]
    entry = {
        "checksum": int(pixels.ravel() @ np.arange(1, pixels.size + 1)),
        "keys": int(vector[:6].argmax()),
        "time_left": int(vector[6]),
        "floor": int(vector[7]),
        "reward": float(steps.reward[0]),
        "done": bool(len(ended)),
    }
    print(json.dumps(entry))
    return bool(len(ended))


def main(binary: str, parameters: str, actions: str) -> None:
    channel, engine = EnvironmentParametersChannel(), EngineConfigurationChannel()
    with mock.patch("grpc.server", loopback_server):
        env = UnityEnvironment(binary, base_port=free_port(), side_channels=[channel, engine])
    engine.set_configuration_parameters(time_scale=20.0)
    env.reset()
    ((behaviour, spec),) = env.behavior_specs.items()
    assert behaviour == "ObstacleTowerAgent-v4.1?team=0"
    assert spec.action_shape == (3, 3, 2, 3) and spec.observation_shapes == [(84, 84, 3), (8,)]

    for name, value in json.loads(parameters).items():
        channel.set_float_parameter(name, value)
    env.reset()
    show(env, behaviour)
    for branches in json.loads(actions):
        env.set_actions(behaviour, np.array([branches]))
        env.step()
        if show(env, behaviour):
            env.step()
            show(env, behaviour)
    env.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
