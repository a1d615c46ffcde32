"""Flags by name, so that commands which share one describe it once. Values are checked where they are used."""

import contextlib
import inspect
import tomllib
from collections.abc import Callable
from typing import Annotated, Any

import typer

from phosight.common.errors import PhosightError
from phosight.encoders import ENCODERS
from phosight.implant.stimulators import STIMULATORS
from phosight.simulators import SIMULATORS
from phosight.tasks import TASKS
from phosight.viewers import VIEWERS

Command = Callable[..., None]
SWITCH = ""
# Name: (what follows the flag, help).
FLAGS = {
    "data": ("letters|print|DIR", "Clean letters (the default), camera pictures of text, or a folder of photos."),
    "map": ("FILE|LAYOUT", "A CSV, TSV or workbook map, or a layout: paper, grid:20x20, utah:4, argus2, prima, …"),
    "field": ("L,R,B,T", "Degrees that the image covers. Default: just enough for the phosphenes."),
    "sheet": ("NAME", "The sheet of a workbook map."),
    "where": ("COLUMN=VALUE", "Keep only these rows of the map. May be repeated."),
    "column": ("HEADING=MEANING", 'What a map\'s column is: "Thr=threshold (uA)", notes=ignore. May be repeated.'),
    "y_down": (SWITCH, "The map's y axis points down."),
    "angle_origin": ("right|up|left|down", "Where the map's angles start."),
    "clockwise": (SWITCH, "The map's angles run clockwise."),
    "cortex_model": ("monopole|dipole|wedge-dipole", "Carries sites on cortex into the visual field."),
    "hemisphere": ("left|right", "The hemisphere of sites on cortex."),
    "eye": ("right|left", "The eye of an implant on the retina."),
    "implant_position": ("X,Y", "The centre of a real array, in µm from the fovea or the foveal pole."),
    "implant_rotation": ("DEGREES", "How far a real array is turned, anticlockwise."),
    "rho": ("UM", "Width of a retinal streak. Default: 300."),
    "lam": ("UM", "Length of a retinal streak. Default: 500."),
    "task": ("|".join(TASKS), "What the percept should convey."),
    "backbone": ("resnet18|none|FILE", "The mask task's frozen network: downloaded (the default), none, or a file."),
    "depth": ("1-5", "VGG-16 depth of the perceptual task."),
    "vgg": ("FILE", "VGG-16 as safetensors, instead of the download."),
    "encoder": ("|".join(ENCODERS), "A network, or a rule."),
    "viewer": ("|".join(VIEWERS), "Train against a fixed eye (the default), or with a decoder as in the 2022 paper."),
    "networks": ("fast|paper", "Our networks, or the 2022 paper's with its recipe."),
    "simulator": ("|".join(SIMULATORS), "The model of what the patient sees."),
    "resolution": ("PIXELS", "Longer side of the percept."),
    "estimator": ("relaxed|ste", "How gradients pass the rounding."),
    "video": (SWITCH, "Use clips: moving letters, or the videos and frame folders in --data."),
    "sparsity": ("KAPPA", "Weight of the penalty on activity, from 0 to under 1."),
    "max_active": ("COUNT|PERCENT%", "Most electrodes on in any frame."),
    "levels": ("K", "Amplitude levels, counting off."),
    "max_amplitude": ("UA", "Largest amplitude."),
    "max_charge": ("NC", "Largest charge per phase."),
    "max_current": ("UA", "Largest total current at once."),
    "channels": ("N", "Most electrodes at once."),
    "raster_groups": ("N", "Groups that fire in turn within a frame."),
    "stimulator": ("|".join(STIMULATORS), "Keep to what this stimulator can deliver."),
    "units": ("N", "How many of that stimulator drive the implant."),
    "pulse_width": ("US", "Length of one phase of a pulse."),
    "frequency": ("HZ", "Pulses a second."),
    "current": ("UA", "The current that a 1 stands for, in a table that does not hold µA."),
    "duration": ("SECONDS", "How long each still is stimulated. Default: as it was simulated."),
    "rest": ("SECONDS", "The pause between stills. Default: 1."),
    "frame": ("LABEL", "The frame whose timing is plotted. Default: the one with most electrodes on."),
    "position_error": ("DEGREES", "Standard deviation of each phosphene's true position."),
    "gain_drift": ("SD", "Standard deviation of each phosphene's log gain."),
    "failure": ("SHARE", "Share of electrodes that fail, from 0 to under 1."),
    "steps": ("N", "Training steps."),
    "batch": ("N", "Images per step and process."),
    "lr": ("RATE", "Learning rate."),
    "restarts": ("N", "Train this many times, and keep the best on held-out training data."),
    "seed": ("N", "Seed of the training."),
    "init": ("RUN", "Start from this run's weights."),
    "device": ("auto|cpu|cuda|mps", "Where to compute."),
    "resume": (SWITCH, "Continue the run in --out."),
    "overwrite": (SWITCH, "Replace output files that exist."),
    "per_image": ("FILE.csv", "Also write each image's scores."),
    "white": ("BRIGHTNESS", "The percept brightness shown as white."),
    "condition": ("LABEL", "Label for stimuli.csv. Default: the run's name."),
    "start": ("SECONDS", "Where the video starts."),
    "end": ("SECONDS", "Where the video ends."),
    "gaze": ("FILE", "Table of time, x and y (degrees) that moves the window over the video."),
    "gaze_offset": ("SECONDS", "The gaze track's time at the video's first frame."),
    "gaze_column": ("HEADING=MEANING", 'What a gaze column is: "clock=time (ms)". May be repeated.'),
    "zoom": ("FACTOR", "Magnify the picture's centre, which also leaves the gaze room to move."),
    "fit": (SWITCH, "Show the whole picture, padded, instead of cropping it to the field."),
    "invert": (SWITCH, "Swap dark and light, as for dark print on a light page."),
    "input_range": ("BLACK,WHITE", "The pixel values of black and white, for pictures of more than 8 bits."),
    "side_by_side": (SWITCH, "Show the video's input beside its percept."),
    "trace": (SWITCH, "Draw each letter as strokes, one electrode after its neighbour."),
    "pace": ("SECONDS", "From one showing of letters to the next. Default: 1."),
    "dwell": ("SECONDS", "The time on each electrode of a trace. Default: 0.05."),
    "classes": ("8,9,10", "The label numbers to show. Default: all but 0."),
    "tests": ("A,B", "Of light, motion, acuity, letters, words, camera-letters, camera-words, text, photos, masks."),
    "trials": ("N", "Trials in each test. Default: 200."),
    "split": ("validation|tuning", "The material to score. Choose settings on tuning."),
    "seeds": ("N", "Seeds for each encoder. Default: 3."),
    "rules": ("A,B", "Default: every encoder that needs no training, but for text."),
    "screen": (SWITCH, "Give each rule a short run, and train only the best in full."),
    "with_simulator": (SWITCH, "Also put the percept in the graph."),
    "set": ("KEY=VALUE", "Any other setting; see docs/training.md. May be repeated."),
}
_REPEATED = ("where", "column", "gaze_column", "set")
MAP = "field sheet where column y_down angle_origin clockwise cortex_model hemisphere"
MAP += " eye implant_position implant_rotation"
LIMITS = "max_active levels max_amplitude max_charge max_current channels raster_groups stimulator units"
SIMULATOR = "simulator rho lam"
PATIENT = f"map {MAP} {SIMULATOR} {LIMITS}"
MAP_ERROR = "position_error gain_drift failure"


def with_flags(names: str) -> Callable[[Command], Command]:
    """Give a command these flags. It receives, as keywords, only those that the user gave."""

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]

        def call(**values: Any) -> None:
            fixed = {each.name: values.pop(each.name) for each in own}
            others = dict(map(_setting, values.pop("set", None) or ()))
            command(**fixed, **(others | {name: value for name, value in values.items() if value}))

        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__dict__["__signature__"] = inspect.Signature([*own, *map(_parameter, names.split())])
        return call

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    follows, text = FLAGS[name]
    kind: Any = bool if follows == SWITCH else list[str] | None if name in _REPEATED else str | None
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=follows or None, help=text)
    default = False if follows == SWITCH else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise PhosightError(f"--set {text}: write it as KEY=VALUE")
    with contextlib.suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {value}")["value"]
    return key.strip().replace("-", "_"), value
