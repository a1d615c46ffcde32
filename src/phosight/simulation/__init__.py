"""From stimulation to percept: one renderer and the simulators on it."""
