"""Writes, with the real torch.save, the files that the import tests read: torch_files.py FOLDER.

The good weights and the recording are those from which reference-values.json was computed.
"""

import json
import math
import os
import pickle
import sys
from argparse import Namespace
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

REFERENCE = json.loads((Path(__file__).parent / "../fixtures/reference-values.json").read_text())
STEPS = 60


def uniforms(seed: int, count: int) -> Any:
    """SplitMix64, as numbers from 0 to 1."""
    word = np.uint64
    z = np.arange(count, dtype=word) + word(((seed << 32) + 0x9E3779B97F4A7C15) % 2**64)
    z = (z ^ z >> word(30)) * word(0xBF58476D1CE4E5B9)
    z = (z ^ z >> word(27)) * word(0x94D049BB133111EB)
    return ((z ^ z >> word(31)) >> word(40)) / 2**24


def state_dict(shapes: dict[str, list[int]], base: int) -> OrderedDict[str, Any]:
    tensors = OrderedDict()
    for index, (name, shape) in enumerate(sorted(shapes.items())):
        values = 2 * uniforms(base + index, math.prod(shape)) - 1
        if name.endswith("weight"):
            values *= math.sqrt(3 / math.prod(shape[1:]))
        else:
            values = name.endswith("scale") + 0.1 * values
        tensors[name] = torch.from_numpy(values).float().reshape(shape)
    return tensors


def write_recording(folder: Path) -> None:
    folder.mkdir()
    for step in range(STEPS + 1):
        cells = (256 * uniforms(5000 + step, 7 * 7 * 3)).astype(np.uint8).reshape(7, 7, 3)
        frame = cells.repeat(12, axis=0).repeat(12, axis=1)
        frame[:10] = 0
        frame[1:5, 4:14] = (255, 255, 0) if 20 <= step < 40 else 0
        frame[6:10, : (3000 - 5 * step) * 84 // 10000] = (0, 255, 0)
        Image.fromarray(frame).save(folder / f"{step}.png")
    rewards = [{19: 0.1, 39: 0.1, 50: 1.0}.get(step, 0.0) for step in range(STEPS)]
    (folder / "rewards.json").write_text(json.dumps(rewards))
    (folder / "actions.json").write_text(json.dumps([5 * step % 12 * 3 for step in range(STEPS)]))


class MakesAFolder:
    """Whoever unpickles this leaves a trace."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("code-ran",)


def main(folder: str) -> None:
    os.chdir(folder)
    write_recording(Path("1_200000000_0_4.1"))
    classifier = state_dict(REFERENCE["classifier_tensors"], 1000)
    policy = state_dict(REFERENCE["policy_tensors"], 2000)
    headless = {name: tensor for name, tensor in policy.items() if "actor" not in name}
    # Doubles in a strided layout, saved from DataParallel beside a counter.
    odd = {
        f"module.{name}": tensor.double().transpose(0, -1).contiguous().transpose(0, -1)
        for name, tensor in policy.items()
    }
    for name, content in {
        "classifier": classifier,
        "policy": policy,
        "wrapped": {"state_dict": odd, "step": 7},
        "halved": {name: tensor.half() for name, tensor in classifier.items()},
        "narrow": classifier | {"final_layer.bias": torch.zeros(9)},
        "headless": headless,
        "diverged": policy | {"critic.bias": torch.tensor([math.nan])},
        "calling": classifier | {"extra": MakesAFolder()},
        "cluttered": {
            "model": policy,
            "best": np.float64(0.9),
            "generator": np.random.get_state(),
            "arguments": Namespace(out=Path("runs")),
            "milestones": Counter([3, 5]),
        },
        "tuple": (policy, {"epoch": 3}),
        "compiled": {name.replace("cnn.", "cnn._orig_mod."): it for name, it in policy.items()},
    }.items():
        torch.save(content, f"{name}.pkl")
    Path("dumped.pkl").write_bytes(pickle.dumps(odd))
    Path("calling-dumped.pkl").write_bytes(pickle.dumps([policy, MakesAFolder()]))

    # As in 2019: the older format, with every storage marked as the GPU's.
    torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
    for name, old in {
        "classifier": classifier,
        "policy": policy,
        "tuple": (policy, 3),
        "calling": MakesAFolder(),
    }.items():
        torch.save(old, f"{name}-2019.pkl", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
