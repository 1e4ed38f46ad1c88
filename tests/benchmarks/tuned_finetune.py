"""Fine-tuning as fast as PyTorch makes it on one GPU, which is the speed that towerctl has to beat.

It uses bf16, channels-last, torch.compile, cuDNN's autotuning, fused Adam and CUDA graphs, and
keeps its rollout on the card. It pays for no game and no augmentation, so no real program written
this way is faster.

Usage: tuned_finetune.py GAMES STEPS MINIBATCHES BATCH

It compiles, prints `ready`, and waits for a line of input. Then it prints its frames a second.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from baseline_networks import ACTIONS, MEMORY_ROWS, ROW, Classifier, Policy, Trunk

UPDATES = 5
CLIP, KL_WEIGHT = 0.2, 0.003


class Step(NamedTuple):
    frames: Tensor
    memories: Tensor
    actions: Tensor
    logits: Tensor
    prior_logits: Tensor


def channels_last_forward(trunk: Trunk, frames: Tensor) -> Tensor:
    return trunk.layers(frames.permute(0, 3, 1, 2).bfloat16() / 255)


def as_graph(work: Callable[[], None]) -> Callable[[], None]:
    """The current stream must not be the default one."""
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        work()
    replay: Callable[[], None] = graph.replay
    return replay


class FineTune:
    def __init__(self, games: int, steps: int, batch: int) -> None:
        self.classifier = Classifier().to(memory_format=torch.channels_last)
        self.policy = Policy().to(memory_format=torch.channels_last)
        self.prior = Policy().to(memory_format=torch.channels_last)
        with torch.no_grad():
            # A GPU runs faster on the zeros that Fixup starts with.
            for weight in self.policy.parameters():
                weight.add_(torch.randn_like(weight), alpha=0.01)
        self.adam = torch.optim.Adam(self.policy.parameters(), 1e-5, fused=True, capturable=True)

        self.screens = torch.randint(256, (games, 84, 84, 3), dtype=torch.uint8)
        self.host_screens = self.screens.cpu().pin_memory()
        self.now = Step(
            frames=self.screens.repeat(1, 1, 1, 2),
            memories=torch.zeros(games, MEMORY_ROWS, ROW),
            actions=torch.zeros(games, dtype=torch.int64),
            logits=torch.zeros(games, ACTIONS),
            prior_logits=torch.zeros(games, ACTIONS),
        )
        self.rollout = Step(*(part.new_zeros(steps, *part.shape) for part in self.now))
        self.advantages = torch.randn(steps * games) / 10
        self.minibatch = torch.arange(batch)

        self.advance = torch.compile(self.next_step, dynamic=False, fullgraph=True)
        self.loss = torch.compile(self.ppo_loss, dynamic=False, fullgraph=True)
        self.act, self.learn = as_graph(self.act_once), as_graph(self.learn_once)

    def next_step(self, screens: Tensor, last: Step) -> Step:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            labels = self.classifier(screens).float().sigmoid()
            row = torch.cat([functional.one_hot(last.actions, ACTIONS + 2), labels], 1)
            memories = torch.cat([last.memories[:, 1:], row.unsqueeze(1)], 1)
            frames = torch.cat([last.frames[..., 3:], screens], 3)
            logits = self.policy(frames, memories)[0].float()
            prior_logits = self.prior(frames, memories)[0].float()
        gumbel = -torch.log(-torch.log(torch.rand_like(logits)))
        return Step(frames, memories, (logits + gumbel).argmax(1), logits, prior_logits)

    def ppo_loss(self, steps: Step, advantages: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            logits, values = self.policy(steps.frames, steps.memories)
        new = logits.float().log_softmax(1)
        log_ratios = (new - steps.logits.log_softmax(1)).gather(1, steps.actions.unsqueeze(1))
        ratios = log_ratios.squeeze(1).exp()
        gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
        kl = (new.exp() * (new - steps.prior_logits.log_softmax(1))).sum(1).mean()
        return functional.mse_loss(values.float(), advantages) - gains.mean() + KL_WEIGHT * kl

    def act_once(self) -> None:
        with torch.no_grad():
            for part, value in zip(self.now, self.advance(self.screens, self.now), strict=True):
                part.copy_(value)

    def learn_once(self) -> None:
        self.adam.zero_grad()
        steps = Step(*(part.flatten(0, 1)[self.minibatch] for part in self.rollout))
        self.loss(steps, self.advantages[self.minibatch]).backward()
        self.adam.step()

    def update(self, minibatches: int) -> float:
        """Returns its frames a second."""
        started = time.perf_counter()
        for step in range(len(self.rollout.actions)):
            self.screens.copy_(self.host_screens, non_blocking=True)
            self.act()
            for column, part in zip(self.rollout, self.now, strict=True):
                column[step].copy_(part)
            self.now.actions.cpu()
        for _ in range(minibatches):
            self.minibatch.copy_(torch.randperm(len(self.advantages))[: len(self.minibatch)])
            self.learn()
        torch.cuda.synchronize()
        return len(self.advantages) / (time.perf_counter() - started)


def main(games: int, steps: int, minibatches: int, batch: int) -> None:
    torch.set_default_device("cuda")
    torch.cuda.set_stream(torch.cuda.Stream())
    torch.backends.cudnn.benchmark = True
    Trunk.forward = channels_last_forward  # type: ignore[method-assign, assignment]
    fine_tune = FineTune(games, steps, batch)
    print("ready", flush=True)
    sys.stdin.readline()
    print(statistics.median(fine_tune.update(minibatches) for _ in range(UPDATES)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
