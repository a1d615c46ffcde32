"""The words that labs use in maps. Patterns match headings in lower case, with single spaces and without a unit."""

import re

_DEAD = (
    "dead|disabled?|broken|bad|faulty?|failed|defect(ive)?|damaged|excluded?|inactive|deactivated|unusable|unused|"
    "invalid|rejected|shorted|disconnected|non ?functional|not working|do not (use|stimulate)"
)
_ALIVE = "alive|live|enabled?|active|working|works|functional|functioning|usable|included?|good|ok|valid|connected"
_THRESHOLD = "thresholds?|thresh|thres|thrs|thr"
_OWNER = (
    "participants?|subjects?|subj|sub|patients?|pat|pt|proband|teilnehmer|person|volunteer|who|pid|sid|case|animal|monkey|implant|device|"
    "sessions?|sess?|visit|recording|trial|repeat|repetition"
)
_NUMBER = "( ?(id|number|num|no|nr|index|idx|label))?"
_OF_PHOSPHENE = "(phosphene )?"


def _flag(words: str) -> str:
    return f"((electrode|channel) )?(is ?)?({words})( (electrodes?|channels?|flag))?"


def _axis(axis: str, other_name: str) -> str:
    place = "(pos|position|coord|coordinate|cent(er|re))"
    return f"((phosphene|visual field|vf) )?({place} ?)?{axis}( ?{place})?|{other_name}"


NAMES = {
    "name": "(electrode|channel|contact) ?name",
    "electrode": f"(electrode|elec|el|contact){_NUMBER}",
    "channel": f"((stimulator|stim) )?(channel|chan|ch){_NUMBER}",
    "id": "label",
    "group": f"raster|(raster ?)?group{_NUMBER}",
    "x": _axis("x", "azimuth"),
    "y": _axis("y", "elevation"),
    "eccentricity": f"{_OF_PHOSPHENE}(eccentricity|eccen|ecc)",
    "angle": "polar ?angle|polar|theta",
    "cortex x": "(cortex|cortical) ?x|x (cortex|cortical)",
    "cortex y": "(cortex|cortical) ?y|y (cortex|cortical)",
    "retina x": "retinal? ?x|x retinal?",
    "retina y": "retinal? ?y|y retinal?",
    "eye": "(implanted )?eye( (side|id|label))?",
    "simulator": "simulator",
    "hemisphere": "((brain|cortex|cortical|implant) )?(hemisphere|hemi|hem|side)",
    "sigma": f"{_OF_PHOSPHENE}(sigma|σ)",
    "radius": f"{_OF_PHOSPHENE}radius",
    "diameter": f"{_OF_PHOSPHENE}(diameter|diam|dia)",
    "fwhm": f"{_OF_PHOSPHENE}fwhm",
    "sigma current": "(sigma|size|radius|diameter) (current|amplitude)|(current|amplitude) (for|of|at) (sigma|size)",
    "elongation": f"{_OF_PHOSPHENE}elongation|aspect ratio",
    "orientation": f"{_OF_PHOSPHENE}orientation",
    "gain": "((phosphene|brightness|relative) )?gain|relative brightness",
    "threshold": f"((perceptual|perception|detection|phosphene|stim|stimulation|current|i) ?)?({_THRESHOLD})"
    "( (current|amplitude|amp))?|(min|minimum|minimal) ?(current|amplitude|amp)|i ?(th|min)",
    "threshold pulse width": f"(({_THRESHOLD}) )?((pulse|phase) ?(width|duration)|pw)",
    "threshold frequency": f"(({_THRESHOLD}) )?((pulse|stim|stimulation|train) )?(frequency|freq)|pulse rate",
    "threshold duration": f"(({_THRESHOLD}) )?train (duration|length)|({_THRESHOLD}) duration",
    "dead": _flag(f"{_DEAD}|off|skip|omit"),
    "alive": _flag(f"{_ALIVE}|on|used?|in use|keep"),
    "status": _flag("status|state"),
    "participant": f"({_OWNER})( ?(id|number|num|no|nr|name|code|label|date))?",
}
"""Each meaning that a column can have, and the other headings that plainly say so."""

_DOUBTS = {
    "z|depth|mni.*|tal|talairach|ras|acpc": (
        "is a coordinate in 3D, but a map needs degrees, or mm on flattened cortex",
        (),
    ),
    "sizes?|width|height|area|extent|spread|sd|std|sigma|radius|diam.*|fwhm": (
        "may be a size, but of which kind is not clear",
        ("diameter (deg)", "sigma (deg)"),
    ),
    f"{_DEAD}|{_ALIVE}|dead.*|.*dead|disab.*|enab.*|exclu.*|inclu.*|fail.*|status|state|use|used|skip|omit|off|ignored?|"
    "flag(ged)?|mask(ed)?|drop(ped)?|removed?|blocked|blacklist.*|available|selected|health|quality|qc|condition|"
    "respons(ive|e)|responds|seen|visible|evoked|stimulate|stimulable|short|open|defekt|aktiv|kaputt": (
        "may say which electrodes work",
        ("dead", "alive"),
    ),
    ".*thresh.*|thres|thrs|thr|th|thld|schwell.*|seuil|umbral|drempel.*|currents?|curr|amplitudes?|amps?|charge|"
    "rheobase|limit|max|maximum|imax|stim|stimulation|ua|ma": (
        "may be a threshold or a limit on current",
        ("threshold (uA)",),
    ),
    "pulses?|pw|freq.*|duration": ("may describe the train that measured a threshold", ("threshold duration (ms)",)),
    "gains?|bright.*|intensity|luminance|weight|scale": ("may be a gain", ("gain (ratio)",)),
    "hemi.*|side|laterality|lr": ("may be a hemisphere", ("hemisphere",)),
    f"{_OWNER}|eye": ("may tell participants or sessions apart", ("participant",)),
}
_REMARK = re.compile(r"\b(notes?|comments?|remarks?|description)\b")
DEAD_IN_REMARK = re.compile(rf"\b({_DEAD}|don'?t use|no (phosphene|percept|response))\b", re.IGNORECASE)

_YES, _NO = "1|true|t|yes|y|ja|oui|si|sí|wahr|vrai|waar|✓|✔", "0|false|f|no|n|nein|non|nee|falsch|faux|onwaar"
MARKS = {
    "dead": (f"{_DEAD}|{_YES}|x", f"{_ALIVE}|{_NO}|"),
    "alive": (f"{_DEAD}|{_NO}|off", f"{_ALIVE}|{_YES}|on"),
    "status": (f"{_DEAD}|off", f"{_ALIVE}|on"),
}
"""For each kind of column, the cells that mean dead and those that mean alive."""

MARK_LEGENDS = re.compile(r"|bool(ean)?|(y|yes|true|1) ?/ ?(n|no|false|0)|0 ?/ ?1|good ?/ ?bad|(1|x) ?= ?(yes|true)")
SIDES = dict.fromkeys(["l", "lh", "left"], "left") | dict.fromkeys(["r", "rh", "right"], "right")


_CONTENTS = {f"{_YES}|{_NO}|{_ALIVE}|{_DEAD}|on|off": "dead", "|".join(SIDES): "hemisphere"}
_CONTENTS[r"(p|s|pt|subj?|subject|patient|participant)[-_ ]?\d+"] = "participant"
"""Cells that give a column away under any heading, and the heading that it then stands for."""
_GEOMETRY = re.compile(r"\b(array|row|col|column|bank|shank)\b")


def doubt(name: str, unit: str, cells: list[str]) -> tuple[str, tuple[str, ...]] | None:
    """Why a column of this name and these cells cannot be passed over, and what it may mean. None if it is harmless."""
    words = [] if _REMARK.search(name) else [name, *re.findall(r"[^\W\d]+", name), unit]
    values = {cell.lower() for cell in cells if cell}
    if 1 < len(values) < len(cells) and not _GEOMETRY.search(name):
        words += [word for pattern, word in _CONTENTS.items() if all(re.fullmatch(pattern, each) for each in values)]
    return next((why for pattern, why in _DOUBTS.items() if any(re.fullmatch(pattern, word) for word in words)), None)
