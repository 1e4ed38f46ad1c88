"""Takes the place of Unity's binary: mock_game.py VERSION FAULTS_FOLDER [Unity's flags]."""

import importlib
import sys
from pathlib import Path

import grpc

from mock_rules import Faults


def main(version: str, faults_folder: str, *flags: str) -> None:
    values = dict(zip(flags[::2], flags[1::2], strict=True))
    # The log is named after the worker, and so is its file of faults.
    faults = Faults(Path(faults_folder) / Path(values["-logFile"]).stem)
    faults.at_launch()

    # The two releases of the generated classes cannot share a process.
    is_v4 = version.startswith("4")
    dialect = importlib.import_module("mock_v4" if is_v4 else "mock_v3")
    channel = grpc.insecure_channel(f"localhost:{values['--mlagents-port' if is_v4 else '--port']}")
    exchange = dialect.Stub(channel).Exchange
    game = dialect.play(version, faults)
    reply = exchange(next(game))
    while reply.header.status == 200:
        if faults.take("garbage"):
            try:
                channel.unary_unary(dialect.METHOD)(b"\xff" * 64)
            except grpc.RpcError:
                # A traceback would push the fault's name out of the end of the log.
                sys.exit(1)
        reply = exchange(game.send(reply))
    print(f"closed with status {reply.header.status}")


if __name__ == "__main__":
    main(*sys.argv[1:])
