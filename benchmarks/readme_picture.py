"""The README's picture, from a run on letters. Usage: readme_picture.py RUN OUT.png"""

import sys

import numpy as np
import torch
from PIL import Image

import phosight
from phosight.data.images import as_bytes
from phosight.data.letters import letter_splits

model, letters = phosight.load(sys.argv[1]), letter_splits((128, 128)).validation
images = letters.take([26 * font + ord(letter) - ord("a") for font, letter in enumerate("phosight")], None).images
percepts = model.simulator(model.encoder(images))
rows = [torch.nn.functional.interpolate(row, 192, mode="area") for row in (images, percepts, model.decoder(percepts))]
framed = [np.hstack(np.pad(as_bytes(row), [(0, 0), (1, 1), (1, 1)], constant_values=90)) for row in rows]
Image.fromarray(np.vstack(framed)).save(sys.argv[2], optimize=True)
