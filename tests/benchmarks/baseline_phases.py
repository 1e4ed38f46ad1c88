"""One update of each phase, with the work that the published recipe does in it.

That is a PNG decoded and a PIL augmentation for each sample, the classifier run again on every
cloning segment, and a test loss on every update. Each update returns its trained frames.
"""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor
from torch.nn import functional

from baseline_networks import ACTIONS, LABELS, MEMORY_ROWS, ROW, Classifier, Policy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKERS, ROLLOUT_STEPS, MINIBATCHES = 8, 64, 6


def near_one() -> list[float]:
    return [random.uniform(0.95, 1.05) for _ in range(4)]


@dataclass
class Augmentation:
    factors: list[float] = field(default_factory=near_one)
    hue: int = field(default_factory=lambda: random.randint(-12, 12))
    shift: list[int] = field(default_factory=lambda: random.choices(range(-2, 3), k=2))
    mirror: bool = field(default_factory=lambda: random.random() < 0.5)

    def __call__(self, frame: Image.Image) -> Tensor:
        brightness, contrast, gamma, saturation = self.factors
        scene = ImageEnhance.Brightness(frame.crop((0, 10, 84, 84))).enhance(brightness)
        scene = ImageEnhance.Contrast(scene).enhance(contrast)
        scene = scene.point([round(255 * (level / 255) ** gamma) for level in range(256)] * 3)
        hue, *rest = ImageEnhance.Color(scene).enhance(saturation).convert("HSV").split()
        hue = hue.point([(level + self.hue) % 256 for level in range(256)])
        scene = Image.merge("HSV", [hue, *rest]).convert("RGB")
        scene = scene.rotate(0, translate=(self.shift[0], self.shift[1]))
        pixels = np.array(frame)
        pixels[10:] = np.asarray(scene)[:, :: -1 if self.mirror else 1]
        return torch.from_numpy(pixels)


def decode(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def descend(optimizer: torch.optim.Adam, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()


class Recipe:
    def __init__(self, home: Path) -> None:
        self.labelled = sorted(home.glob("labels/*.png"))
        self.labels = {
            image: json.loads(image.with_suffix(".json").read_text()) for image in self.labelled
        }
        self.recordings = sorted(path.parent for path in home.glob("recordings/*/actions.json"))
        self.actions = {
            folder: json.loads((folder / "actions.json").read_text()) for folder in self.recordings
        }
        self.shown = [decode(self.recordings[0] / f"{step}.png") for step in range(64)]
        self.classifier, self.policy, self.prior = (
            network().to(DEVICE) for network in (Classifier, Policy, Policy)
        )
        self.classifier_adam = torch.optim.Adam(self.classifier.parameters(), lr=1e-4)
        self.policy_adam = torch.optim.Adam(self.policy.parameters(), lr=1e-4)

    def labelled_batch(self) -> tuple[Tensor, Tensor]:
        images = random.choices(self.labelled, k=128)
        frames = torch.stack([Augmentation()(decode(image)) for image in images])
        labels = torch.tensor([self.labels[image] for image in images]).float()
        return frames.to(DEVICE), labels.to(DEVICE)

    def train_classifier(self) -> int:
        views = []
        for folder in random.choices(self.recordings, k=128):
            frame = decode(folder / f"{random.randrange(len(self.actions[folder]))}.png")
            views += [Augmentation()(frame), Augmentation()(frame)]
        unlabelled = torch.stack(views).to(DEVICE)
        with torch.no_grad():
            frames, labels = self.labelled_batch()
            functional.binary_cross_entropy_with_logits(self.classifier(frames), labels).item()
            mean = self.classifier(unlabelled).sigmoid().view(-1, 2, LABELS).mean(1)
            guesses = (mean**2 / (mean**2 + (1 - mean) ** 2)).repeat_interleave(2, 0)

        frames, labels = self.labelled_batch()
        frames, labels = torch.cat([frames, unlabelled]).float(), torch.cat([labels, guesses])
        partners = torch.randperm(len(frames))
        weights = torch.distributions.Beta(0.75, 0.75).sample([len(frames), 1]).to(DEVICE)
        weights = weights.minimum(1 - weights)
        labels = labels.lerp(labels[partners], weights)
        logits = self.classifier(frames.lerp(frames[partners], weights.view(-1, 1, 1, 1)))
        loss = functional.binary_cross_entropy_with_logits(logits[:128], labels[:128])
        loss += functional.mse_loss(logits[128:].sigmoid(), labels[128:])
        descend(self.classifier_adam, loss)
        return len(frames)

    def memory_rows(self, frames: Tensor, outputs: Tensor) -> Tensor:
        with torch.no_grad():
            seen = self.classifier(frames.to(DEVICE)).sigmoid().cpu()
        # Rewards and keys cost nothing to add, and are left at zero.
        return torch.cat([functional.one_hot(outputs, ACTIONS + 2), seen], 1)

    def cloning_loss(self) -> Tensor:
        pairs, memories, targets = [], [], []
        long_enough = [it for it in self.recordings if len(self.actions[it]) > 64 + MEMORY_ROWS]
        for folder in random.choices(long_enough, k=4):
            start = random.randrange(MEMORY_ROWS, len(self.actions[folder]) - 64)
            steps, augment = range(start - MEMORY_ROWS + 1, start + 64), Augmentation()
            frames = torch.stack([augment(decode(folder / f"{step}.png")) for step in steps])
            outputs = torch.tensor(self.actions[folder][steps.start - 1 : steps.stop]) // 3
            rows = self.memory_rows(frames, outputs[:-1])
            frames[:, 6:10] = torch.randint_like(frames[:, 6:10], 256)
            pairs.append(torch.cat([frames[-65:-1], frames[-64:]], 3))
            memories += [rows[step : step + MEMORY_ROWS] for step in range(64)]
            targets.append(outputs[-64:])
        logits, _ = self.policy(torch.cat(pairs).to(DEVICE), torch.stack(memories).to(DEVICE))
        return functional.cross_entropy(logits, torch.cat(targets).to(DEVICE))

    def train_clone(self) -> int:
        with torch.no_grad():
            self.cloning_loss().item()
        descend(self.policy_adam, self.cloning_loss())
        return 4 * 64

    @torch.no_grad()
    def play(self) -> list[Tensor]:
        """Recorded frames stand in for the game, so that it costs nothing."""
        augments = [Augmentation() for _ in range(WORKERS)]
        previous = torch.zeros(WORKERS, 84, 84, 3, dtype=torch.uint8)
        memory, outputs = torch.zeros(WORKERS, MEMORY_ROWS, ROW), torch.zeros(WORKERS).long()
        steps = []
        for _ in range(ROLLOUT_STEPS):
            current = torch.stack([augment(random.choice(self.shown)) for augment in augments])
            memory = torch.cat([memory[:, 1:], self.memory_rows(current, outputs)[:, None]], 1)
            pair, previous = torch.cat([previous, current], 3), current
            logits, values = (it.cpu() for it in self.policy(pair.to(DEVICE), memory.to(DEVICE)))
            prior_logits = self.prior(pair.to(DEVICE), memory.to(DEVICE))[0].cpu()
            choice = torch.distributions.Categorical(logits=logits)
            outputs = choice.sample()
            steps.append((pair, memory, outputs, choice.log_prob(outputs), values, prior_logits))
        return [torch.cat(column) for column in zip(*steps, strict=True)]

    def train_finetune(self) -> int:
        rollout = self.play()
        played = WORKERS * ROLLOUT_STEPS
        for _ in range(MINIBATCHES):
            steps = torch.randperm(played)[:256]
            pairs, memories, outputs, old, old_values, prior = (
                column[steps].to(DEVICE) for column in rollout
            )
            advantages = 0.1 * torch.randn_like(old)
            logits, values = self.policy(pairs, memories)
            ratio = (-functional.cross_entropy(logits, outputs, reduction="none") - old).exp()
            gain = (ratio * advantages).minimum(ratio.clamp(0.8, 1.2) * advantages).mean()
            kl = (logits.softmax(1) * (logits.log_softmax(1) - prior.log_softmax(1))).sum(1).mean()
            value_loss = functional.mse_loss(values, old_values + advantages)
            descend(self.policy_adam, value_loss - gain + 0.003 * kl)
        return played
