"""A gaze-contingent display: the eye chooses what is encoded, and the percept follows it. Usage: gaze_display.py RUN"""

import sys

import numpy as np
from PIL import Image

import phosight

stream = phosight.Stream(sys.argv[1])
field = stream.model.field
scene = np.zeros((600, 600), np.uint8)
scene[240:360, 380:460] = 255
ZOOM, FPS = 2, 30  # The scene is twice as wide as the field, which leaves the eye room.


def eye_tracker(seconds):
    """Stands in for a tracker: degrees right and up, from the scene's centre."""
    return 0.4 * field.width * seconds, 0.0


screens = []
for number in range(FPS):
    x, y = eye_tracker(number / FPS)
    seen = stream(scene, dt=1 / FPS, gaze=(x, y), zoom=ZOOM)
    percept = Image.fromarray((255 * seen.percept.clip(0, 1)).astype(np.uint8))
    screen, per_degree = Image.new("L", (ZOOM * percept.width, ZOOM * percept.height)), percept.width / field.width
    left, top = (
        (screen.width - percept.width) / 2 + x * per_degree,
        (screen.height - percept.height) / 2 - y * per_degree,
    )
    screen.paste(percept, (round(left), round(top)))
    screens.append(screen)  # A real display would show it now.

screens[0].save("gaze_display.gif", save_all=True, append_images=screens[1:], duration=1000 / FPS, loop=0)
lit = seen.stimulation > 0
print(f"wrote gaze_display.gif; at last, {lit.sum()} electrodes on, around x = {stream.model.map.x[lit].mean():+.1f}°")
