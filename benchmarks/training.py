"""Training throughput against a plain fp32 PyTorch transcription of the 2022 paper."""

from collections.abc import Callable

import numpy as np
import torch
from timing import median_and_range, milliseconds
from torch import nn

from phosight.common.devices import native_bf16, pick_device
from phosight.model.assembly import build_model, build_task
from phosight.model.setup import settle
from phosight.networks.paper import PaperDecoder, PaperEncoder
from phosight.training.loop import Trainer

Training = tuple[int, Callable[[], float]]
"""The images in a batch, and one step."""

PAPER_BATCH, ROUNDS = 4, 5
DEVICE = pick_device("auto")
TRAININGS = {
    "default": {},
    "--batch 8, as on photos": {"batch": 8},
    "--viewer learned": {"viewer": "learned"},
    "--networks paper": {"networks": "paper", "batch": PAPER_BATCH},
}


def baseline() -> Training:
    encoder, decoder = PaperEncoder().to(DEVICE), PaperDecoder().to(DEVICE)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-5)
    mask, images = torch.zeros(256, 256, device=DEVICE), torch.rand(PAPER_BATCH, 1, 128, 128, device=DEVICE)
    mask[4::8, 4::8] = 0.5 + torch.rand(32, 32)
    line = torch.exp(-((torch.arange(11.0, device=DEVICE) - 5) ** 2) / 4.5)
    kernel = (line[:, None] * line / line.sum() ** 2)[None, None]

    def step() -> float:
        soft = encoder(images).sigmoid().view(-1, 1, 32, 32)
        placed = nn.functional.interpolate(soft + (soft.round() - soft).detach(), scale_factor=8) * mask
        loss = nn.functional.mse_loss(decoder(10 * nn.functional.conv2d(placed, kernel, padding=5)).sigmoid(), images)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return PAPER_BATCH, step


def ours(**settings: object) -> Training:
    """Whole steps, drawing the letters included."""
    setup = settle(settings | {"steps": 10**6})
    config, data = setup.config, setup.source().splits().training
    trainer = Trainer(build_model(setup), build_task(setup))
    return config.batch, lambda: trainer.step(data.draw(config.batch, [0], trainer.progress.step)).item()


def images_a_second(batch: int, step: Callable[[], object]) -> float:
    return 1000 * batch / milliseconds(step, 1.5)


if __name__ == "__main__":
    trainings = {"plain transcription, fp32": baseline()}
    for precision in ["fp32", "bf16"] if native_bf16(DEVICE) else ["fp32"]:
        trainings |= {f"{name}, {precision}": ours(**each, precision=precision) for name, each in TRAININGS.items()}
    # They take turns, so that a change in the machine's load meets them all.
    rates = np.array([[images_a_second(*each) for each in trainings.values()] for _ in range(ROUNDS)])
    print(f"{DEVICE}; medians of {ROUNDS} rounds")
    for name, rate, ratio in zip(trainings, rates.T, (rates / rates[:, :1]).T, strict=True):
        print(f"{name}: {np.median(rate):.2f} images/s, {median_and_range(ratio)}")
