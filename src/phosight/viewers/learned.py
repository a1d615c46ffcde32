"""The paper's viewer: the decoder, trained with the encoder. The two can agree on a code that no person reads."""

from torch import Tensor

from phosight.common.registry import Recipe
from phosight.encoders.patient import Patient
from phosight.viewers.base import Impression, Viewer


class LearnedViewer(Viewer):
    trains_decoder = True
    recipes = (
        Recipe({"steps": 2000, "readability": 0.15, "decoder_phase": 0.1}),
        # Warm samples let an encoder spread a cap over a whole photo in fractions, which cannot be delivered.
        Recipe({"readability": 0.3, "temperature": 0.45}, when={"capped": True}),
        Recipe({"steps": 2800, "sparsity": 0.0007, "readability": 1, "temperature": 0.7}, when={"data": "letters"}),
    )

    def look(self, percepts: Tensor, targets: Tensor, patient: Patient) -> Impression:
        reconstructions = self.decoder(percepts)
        return Impression(reconstructions, targets, self.task.loss(reconstructions, targets))
