"""Prints every scalar that TensorBoard's own reader finds in a folder, as `step,tag,value`."""

import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

if __name__ == "__main__":
    reader = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0}).Reload()
    for tag in reader.Tags()["scalars"]:
        for event in reader.Scalars(tag):
            print(f"{event.step},{tag},{event.value}")
