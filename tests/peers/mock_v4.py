"""The game's side of the v4 protocol, on the generated classes of mlagents-envs 0.18.1."""

from collections.abc import Generator
from typing import Any

from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.incoming_message import IncomingMessage

from mock_rules import Episode, Faults, begin

Stub = UnityToExternalProtoStub
METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
RESET = 1


def play(version: str, faults: Faults) -> Generator[Any, Any, None]:
    """Yields each call, and is sent its reply."""
    behaviour = f"ObstacleTowerAgent-v{version}?team=0"
    greeting = report(behaviour)
    greeting.unity_output.rl_initialization_output.communication_version = "1.0.0"
    answer = (yield greeting).unity_input.rl_initialization_input
    assert answer.communication_version == "1.0.0" and answer.capabilities.baseRLCapabilities

    parameters: dict[str, float] = {}
    reply = yield UnityMessageProto(header={"status": 200})
    while True:
        order = reply.unity_input.rl_input
        parameters |= parameters_in(order.side_channel)
        if order.command == RESET:
            faults.at_reset()
            episode = begin(parameters, side=84)
        else:
            faults.at_step()
            assert list(order.agent_actions) == [behaviour] and not episode.done
            (action,) = order.agent_actions[behaviour].value
            episode.step(action.vector_actions)
        if episode.steps in (0, 2):
            waiting = (yield report(behaviour)).unity_input
            assert waiting.HasField("rl_input") and waiting.rl_input.ByteSize() == 0
        # A time out falls just before a decision, so the next episode has begun.
        following = [Episode(1, 0, 84)] if episode.done and episode.seed % 2 == 0 else []
        reply = yield report(behaviour, episode, *following)


def report(behaviour: str, *episodes: Episode) -> Any:
    message = UnityMessageProto(header={"status": 200})
    for episode in episodes:
        entries = message.unity_output.rl_output.agentInfos[behaviour].value
        entry = entries.add(reward=episode.reward, done=episode.done, id=episode.seed)
        entry.observations.add(shape=[84, 84, 3], compression_type=1, compressed_data=episode.png())
        entry.observations.add(shape=[8], float_data={"data": episode.vector()})
    return message


def parameters_in(side_channel: bytes) -> dict[str, float]:
    found = {}
    while side_channel:
        end = 20 + int.from_bytes(side_channel[16:20], "little")
        if side_channel[:16] == EnvironmentParametersChannel().channel_id.bytes_le:
            record = IncomingMessage(side_channel[20:end])
            name, _kind, value = record.read_string(), record.read_int32(), record.read_float32()
            found[name] = value
        side_channel = side_channel[end:]
    return found
