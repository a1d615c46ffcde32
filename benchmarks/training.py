"""Training throughput against a plain fp32 PyTorch transcription of the 2022 paper."""

import torch
from timing import milliseconds
from torch import nn

from phosight.common.devices import native_bf16, pick_device
from phosight.model.assembly import build_model, build_task
from phosight.model.setup import settle
from phosight.networks.paper import PaperDecoder, PaperEncoder
from phosight.training.loop import Trainer

PAPER_BATCH = 4
DEVICE = pick_device("auto")
TRAININGS = {
    "default": {},
    "--viewer learned": {"viewer": "learned"},
    "--networks paper": {"networks": "paper", "batch": PAPER_BATCH},
}


def baseline() -> float:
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

    return 1000 * PAPER_BATCH / milliseconds(step, 4)


def ours(**settings: object) -> float:
    """Whole steps, drawing the letters included."""
    setup = settle(settings | {"steps": 10**6})
    config, data = setup.config, setup.source().splits().training
    trainer = Trainer(build_model(setup), build_task(setup))
    return 1000 * config.batch / milliseconds(lambda: trainer.step(data.draw(config.batch, [0], 0)).item(), 3)


if __name__ == "__main__":
    print(f"{DEVICE}; plain transcription, fp32: {(plain := baseline()):.2f} images/s")
    for precision in ["fp32", "bf16"] if native_bf16(DEVICE) else ["fp32"]:
        for name, settings in TRAININGS.items():
            rate = ours(**settings, precision=precision)
            print(f"{name}, {precision}: {rate:.1f} images/s, {rate / plain:.1f}x")
