"""The game's side of the v3 and v2 protocol, on the generated classes of mlagents-envs 0.10.1."""

from collections.abc import Generator
from typing import Any

from mlagents.envs.communicator_objects.unity_message_pb2 import UnityMessage
from mlagents.envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalStub

from mock_rules import Episode, Faults, begin

Stub = UnityToExternalStub
METHOD = "/communicator_objects.UnityToExternal/Exchange"
RESET = 1
BRAIN = "LearningBrain"
PARAMETERS = ("tower-seed", "starting-floor", "total-floors", "dense-reward", "lighting-type")


def play(version: str, faults: Faults) -> Generator[Any, Any, None]:
    """Yields each call, and is sent its reply."""
    greeting = UnityMessage(header={"status": 200})
    about = greeting.unity_output.rl_initialization_output
    about.name = f"ObstacleTower-v{version}"
    about.version = "API-10" if version.startswith("3") else "API-6"
    about.environment_parameters.float_parameters.update(dict.fromkeys(PARAMETERS, 0.0))
    brain = about.brain_parameters.add(brain_name=BRAIN, vector_action_size=[3, 3, 2, 3])
    brain.camera_resolutions.add(width=168, height=168)
    assert (yield greeting).unity_input.HasField("rl_initialization_input")

    reply = yield UnityMessage(header={"status": 200})
    while True:
        order = reply.unity_input.rl_input
        if order.command == RESET:
            faults.at_reset()
            parameters = dict(order.environment_parameters.float_parameters)
            assert order.is_training and parameters.keys() <= set(PARAMETERS)
            episode = begin(parameters, side=168)
        else:
            faults.at_step()
            (action,) = order.agent_actions[BRAIN].value
            episode.step(action.vector_actions)
        # An entry that is done shows the next episode already.
        shown = Episode(1, 0, 168) if episode.done else episode
        message = UnityMessage(header={"status": 200})
        message.unity_output.rl_output.agentInfos[BRAIN].value.add(
            reward=episode.reward,
            done=episode.done,
            stacked_vector_observation=shown.vector(),
            visual_observations=[shown.png()],
        )
        reply = yield message
