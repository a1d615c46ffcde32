"""Your own simulator, loss and penalty. Usage: own_simulator.py [STEPS]"""

import sys

import torch

import phosight


class Saturating(torch.nn.Module):
    """Overlapping phosphenes add up to less than their sum."""

    def __init__(self, patient):
        super().__init__()
        self.dots = phosight.GaussianSimulator(patient)

    def forward(self, stimulation):
        return torch.tanh(2 * self.dots(stimulation))


def few_electrodes(output):
    return 0.05 * output.stimulation.mean()


patient = phosight.open_map("grid:20x20")
run = phosight.train(
    map=patient,
    simulator=Saturating(patient),
    loss=torch.nn.functional.l1_loss,
    penalties=[few_electrodes],
    steps=sys.argv[1] if sys.argv[1:] else None,
)
model = phosight.load(run, simulator=Saturating(patient))
print(f"MSE {run.metrics['mse']:.4f}; reconstructions are {tuple(model(torch.zeros(1, 1, 128, 128)).shape)}")
