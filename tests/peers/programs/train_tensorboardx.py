"""tensorboardX with scalars among images: train_tensorboardx.py FOLDER SCALE.

It ends once a file called `end` exists.
"""

import sys
import time
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

if __name__ == "__main__":
    writer = SummaryWriter(sys.argv[1], flush_secs=1)
    for step in range(40):
        writer.add_scalar("charts/episodic_return", float(sys.argv[2]) * step / 3, step * 10)
        if step % 8 == 0:
            writer.add_image("frame", np.random.rand(3, 200, 200), step)
            writer.add_histogram("weights", np.random.rand(100), step)
    while not Path("end").exists():
        writer.flush()
        time.sleep(0.05)
    writer.close()
