"""Defaults that depend on other settings. Each part brings its own; these come before and after them."""

from phosight.common.registry import Recipe

_PAPER = {"recipe": "paper"}
_OF_A_DECODER: list[dict[str, object]] = [{**_PAPER}, {"decoder": "paper"}, {"decoder": "own"}, {"own_loss": True}]

IMPLIED = (
    Recipe({"decoder": "fast", "data": "letters", "video": False}),
    Recipe({"recipe": "paper", "decoder": "paper"}, when={"networks": "paper"}),
    *(Recipe({"viewer": "learned"}, when) for when in _OF_A_DECODER),
    Recipe({"task": "print"}, when={"data": "print"}),
)
"""Choices that follow from other choices."""

FIRST = (
    Recipe({"map": "paper", "estimator": "relaxed", "temperature": 0.7, "prior": 2.5, "lr": 8e-3}),
    Recipe({"fps": 10}, when={"video": True}),
    Recipe({"lr": 6e-3}, when={"data": "letters"}),
    Recipe({"second_letter": True}, when={"data": "letters", "capped": False, "video": False}),
)

LAST = (
    Recipe({"lr": 3e-3}, when={"networks": "paper"}),
    Recipe({"lr": 3e-3}, when={"decoder": "paper"}),
    # Our penalties are weighted for our losses, so beside a user's they are off until set.
    Recipe({"readability": 0, "sparsity": 0, "stray": 0, "wear": 0}, when={"own_loss": True}),
    Recipe({"variation": 0}, when={"serves_any_map": False}),
    Recipe({"estimator": "ste", "optimiser": "adam", "second_letter": False, "temperature": 0.7}, _PAPER),
    Recipe(dict.fromkeys(["prior", "sparsity", "readability", "spatial", "decoder_phase"], 0), _PAPER),
    Recipe({"spatial": 1}, when={"linear_head": True}),
    # The authors' schedules for experiments 3 (photos), 1 (letters) and 4 (a linear head).
    Recipe({"lr": 2e-4, "batch": 45, "steps": 2250, "check_every": 30, "patience": 80}, _PAPER),
    Recipe({"lr": 1e-5, "batch": 19, "steps": 2080, "check_every": 25, "patience": 15}, _PAPER | {"data": "letters"}),
    Recipe(
        {"lr": 8e-4, "batch": 32, "steps": 6320, "check_every": 50, "patience": 100}, _PAPER | {"linear_head": True}
    ),
)
