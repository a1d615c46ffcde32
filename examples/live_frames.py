"""Frames in, stimulation out, as from a camera. Usage: live_frames.py RUN"""

import sys

import numpy as np

import phosight

stream = phosight.Stream(sys.argv[1])
for left in range(80, 500, 80):
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[140:340, left : left + 60] = 255
    seen = stream(frame, dt=1 / 30)
    lit = seen.stimulation > 0
    print(f"{lit.sum()} electrodes on, around x = {stream.model.map.x[lit].mean():+.1f}°")
stream.reset()
