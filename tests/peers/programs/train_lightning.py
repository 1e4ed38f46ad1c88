"""Lightning with its own logger and checkpoints: train_lightning.py LOGGER [--resume CHECKPOINT].

The loss is 100 less the step. While a file called `hold` exists, it waits at step 15.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch: Any, _: int) -> Any:
        if self.global_step == 15 and Path("hold").exists():
            print("holding")
            while Path("hold").exists():
                time.sleep(0.05)
        self.log("train_loss", 100.0 - self.global_step, prog_bar=True)
        return self.layer(batch).sum()

    def validation_step(self, *_: Any) -> None:
        self.log("val_loss", 0.0726 * (3 - self.current_epoch), prog_bar=True, batch_size=1)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("logger", choices=["tensorboard", "csv", "none"])
    parser.add_argument("--resume")
    arguments = parser.parse_args()
    logger = {"tensorboard": TensorBoardLogger, "csv": CSVLogger}.get(arguments.logger)
    trainer = lightning.Trainer(
        max_epochs=3, log_every_n_steps=1, logger=logger(".") if logger else False
    )
    data = torch.utils.data.DataLoader(torch.ones(10, 1))
    trainer.fit(Model(), data, data, ckpt_path=arguments.resume)
