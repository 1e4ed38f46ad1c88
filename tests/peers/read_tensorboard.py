"""Prints every scalar that TensorBoard's own reader finds in a folder or file: `step,tag,value`."""

import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

if __name__ == "__main__":
    reader = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0, "tensors": 0}).Reload()
    for tag in reader.Tags()["scalars"]:
        for event in reader.Scalars(tag):
            print(f"{event.step},{tag},{event.value}")
    for tag in reader.Tags()["tensors"]:
        if reader.SummaryMetadata(tag).plugin_data.plugin_name == "scalars":
            for event in reader.Tensors(tag):
                print(f"{event.step},{tag},{make_ndarray(event.tensor_proto).item()}")
