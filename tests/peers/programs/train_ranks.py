"""For torchrun: each rank logs the same tags into one folder, some of them as tensors."""

import sys

import torch
from torch import distributed
from torch.utils.tensorboard import SummaryWriter

if __name__ == "__main__":
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    writer = SummaryWriter(sys.argv[1], filename_suffix=f".rank{rank}")
    for step in range(20):
        total = torch.tensor(float(step + rank))
        distributed.all_reduce(total)
        writer.add_scalar("loss", rank + 1 / (step + 1), step)
        writer.add_scalar("total", total, step, new_style=True, double_precision=step % 2 == 0)
    writer.add_text("note", "no scalar")
    writer.close()
    distributed.destroy_process_group()
