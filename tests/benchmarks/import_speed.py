"""Times `import-log` beside TensorBoard's data server: import_speed.py TOWERCTL [CASE...].

The server runs with its defaults, so it keeps 1,000 points of a curve in memory and checks no
checksum. towerctl checks them, and has every point on the disk when it returns.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import tensorboard_data_server

ROUNDS = 3
TAGS = [
    *("rollout/ep_len_mean", "rollout/ep_rew_mean", "time/fps", "train/approx_kl"),
    *("train/clip_fraction", "train/entropy_loss", "train/loss", "train/value_loss"),
]
# From here on a step takes four bytes, so that all records of a tag have one length.
FIRST_STEP = 1 << 21
STEPS_AT_ONCE = 50_000
IMAGE_BYTES = 100_000


class Case(NamedTuple):
    runs: int
    megabytes: int
    # Of the bytes.
    image_share: float = 0


CASES = {
    "small": Case(200, 10),
    "tenth": Case(20, 100),
    "scalars": Case(200, 1000),
    "one-run": Case(1, 1000),
    "images": Case(200, 1000, 0.9),
}


def crc_table() -> Any:
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = np.where(table & 1, table >> 1 ^ 0x82F63B78, table >> 1).astype(np.uint32)
    return table


TABLE = crc_table()


def checksums(rows: Any) -> Any:
    """The masked CRC-32C of each row of bytes, as four more columns."""
    crc = np.full(len(rows), 0xFFFFFFFF, dtype=np.uint32)
    for column in np.ascontiguousarray(rows.T):
        crc = TABLE[crc.astype(np.uint8) ^ column] ^ crc >> 8
    crc = ~crc
    return ((crc >> 15 | crc << 17) + np.uint32(0xA282EAD8)).view(np.uint8).reshape(-1, 4)


def constant(content: bytes, count: int) -> Any:
    return np.broadcast_to(np.frombuffer(content, np.uint8), (count, len(content)))


def records(events: Any) -> Any:
    length = constant(struct.pack("<Q", events.shape[1]), 1)
    header = np.hstack([length, checksums(length)]).tobytes()
    return np.hstack([constant(header, len(events)), events, checksums(events)])


def field(number: int, content: bytes) -> bytes:
    length, digits = len(content), []
    while length >= 128:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([number << 3 | 2, *digits, length]) + content


def scalar_records(steps: Any, generator: Any) -> Any:
    """A row for each step, with one record for each tag, as PyTorch's writer makes them."""
    count = len(steps)
    times = (1.7e9 + steps * 0.01).view(np.uint8).reshape(-1, 8)
    varint = np.stack([steps >> 7 * i & 127 | 128 * (i < 3) for i in range(4)], 1).astype(np.uint8)
    start = np.hstack([constant(b"\x09", count), times, constant(b"\x10", count), varint])
    columns = []
    for tag in TAGS:
        summary = field(5, field(1, field(1, tag.encode()) + b"\x15" + bytes(4)))
        values = generator.standard_normal(count, np.float32).view(np.uint8).reshape(-1, 4)
        columns.append(records(np.hstack([start, constant(summary[:-4], count), values])))
    return np.hstack(columns)


def write_runs(folder: Path, case: Case) -> int:
    """Returns the number of points in a run. All runs have the same file, each its own copy."""
    generator = np.random.default_rng(0)
    run_bytes = case.megabytes * 10**6 // case.runs
    step_bytes: int = scalar_records(np.array([FIRST_STEP]), generator).size
    steps = int(run_bytes * (1 - case.image_share)) // step_bytes
    images = int(run_bytes * case.image_share) // IMAGE_BYTES
    picture = b""
    if images:
        value = field(1, b"frame") + field(4, field(4, generator.bytes(IMAGE_BYTES)))
        picture = records(constant(field(5, field(1, value)), 1)).tobytes()
    first = folder / "run0" / "events.out.tfevents.1700000000.box"
    first.parent.mkdir(parents=True)
    with first.open("wb") as file:
        pieces = max(images, steps // STEPS_AT_ONCE + 1)
        for piece in np.array_split(FIRST_STEP + np.arange(steps), pieces):
            file.write(scalar_records(piece, generator).tobytes() + picture)
    for run in range(1, case.runs):
        shutil.copytree(first.parent, folder / f"run{run}")
    return steps * len(TAGS)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def time_server(logs: Path) -> tuple[float, float]:
    command = [tensorboard_data_server.server_binary(), "--logdir", str(logs), "--port=0", "-v"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        assert server.stderr and any(b"Finished load cycle" in line for line in server.stderr)
        measured = time.perf_counter() - started, peak_megabytes(server.pid)
        server.kill()
    return measured


def time_import(towerctl: str, logs: Path, points: int) -> tuple[float, float]:
    """The memory is that of the command and of the supervisor that it starts."""
    home = logs.with_name("home")
    program = [towerctl, "--home", str(home)]
    started = time.perf_counter()
    command = [*program, "import-log", str(logs)]
    megabytes = 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(IndexError, OSError):
                megabytes = peak_megabytes(child.pid)
            time.sleep(0.005)
    seconds = time.perf_counter() - started
    assert child.returncode == 0
    supervisor = json.loads(subprocess.check_output([*program, "supervisor", "status", "--json"]))
    megabytes += peak_megabytes(supervisor["pid"])
    subprocess.check_output([*program, "supervisor", "stop"])
    with next(home.glob("runs/*run0/metrics.jsonl")).open("rb") as file:
        assert sum(line.count(b"/") for line in file) == points
    shutil.rmtree(home)
    return seconds, megabytes


def main(towerctl: str, *names: str) -> None:
    print("CASE      RUNS  MB    POINTS      SERVER          TOWERCTL        RATIO")
    for name in names or CASES:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            logs = Path(folder, "logs")
            points = write_runs(logs, case)
            rounds = []
            for _ in range(ROUNDS):
                os.sync()
                rounds.append((*time_server(logs), *time_import(towerctl, logs, points)))
        theirs, their_memory, ours, our_memory = (median(it) for it in zip(*rounds, strict=True))
        print(
            f"{name:9} {case.runs:<5} {case.megabytes:<5} {points * case.runs:<11,} "
            f"{theirs:5.2f} s {their_memory:4.0f} MB {ours:5.2f} s {our_memory:4.0f} MB "
            f"{theirs / ours:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
