"""The commands. Each reaches the library through the package, which imports it only then."""

import gc
import json
import os
from typing import Annotated, Any

import typer

import phosight
from phosight.cli.flags import LIMITS, MAP, MAP_ERROR, PATIENT, SIMULATOR, with_flags

app = typer.Typer(
    help="Learn which electrodes of a visual prosthesis to switch on.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Encoder = Annotated[str, typer.Argument(metavar="ENCODER", help="A run folder, or an encoder's name such as dither.")]
Out = Annotated[str, typer.Option("--out", metavar="PATH", help="Where to write.")]
OptionalOut = Annotated[str | None, typer.Option("--out", metavar="PATH", help="Where to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _say(text: object) -> None:
    if os.environ.get("RANK", "0") == "0":
        print(text)


def _say_scores(metrics: dict[str, Any]) -> None:
    _say("\n".join(f"{name:<18}{value:.4g}" for name, value in metrics.items() if isinstance(value, float)))


def _say_findings(results: dict[str, Any], as_json: bool) -> None:
    _say(json.dumps(results) if as_json else "\n".join([*results["headline"], f"report: {results['report']}"]))


def _say_table(table: Any, report: str) -> None:
    _say(f"{table.to_string(index=False, na_rep='-', float_format='{:.4g}'.format)}\nreport: {report}")


@app.command()
@with_flags(
    f"data task viewer {PATIENT} classes backbone depth vgg encoder networks resolution estimator video sparsity "
    f"{MAP_ERROR} steps batch lr restarts seed init device resume set"
)
def train(
    config: Annotated[str | None, typer.Argument(metavar="[CONFIG.toml]", help="Settings; flags override.")] = None,
    out: OptionalOut = None,
    **flags: Any,
) -> None:
    """Train an encoder end to end, then score it and write a report."""
    run = phosight.train(config, out=out, **flags)
    _say_scores(run.metrics)
    _say(f"report: {run.report}")


@app.command()
@with_flags(f"classes tests trials split {MAP} {SIMULATOR} {LIMITS} {MAP_ERROR} overwrite device set")
def exam(
    encoders: Annotated[list[str], typer.Argument(metavar="ENCODER...", help="Run folders, or names such as otsu.")],
    out: Out,
    map: Annotated[list[str] | None, typer.Option("--map", metavar="FILE|LAYOUT", help="May be repeated.")] = None,
    data: Annotated[str | None, typer.Option(metavar="DIR", help="Your labelled text, photos or masks.")] = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Give encoders an eye exam, marked by judges that never saw a percept in training."""
    results = phosight.exam(encoders, out=out, map=map, data=data, **flags)
    _say_findings(results, as_json)


@app.command()
@with_flags(f"data {PATIENT} {MAP_ERROR} video per_image overwrite device set")
def evaluate(run: Encoder, as_json: AsJson = False, **flags: Any) -> None:
    """Score a run on held-out data."""
    metrics = phosight.evaluate(run, **flags)
    _say(json.dumps(metrics)) if as_json else _say_scores(metrics)


@app.command()
@with_flags(
    f"{PATIENT} {MAP_ERROR} device resolution white condition start end gaze zoom fit invert input_range side_by_side "
    "gaze_offset gaze_column overwrite set"
)
def encode(
    run: Encoder, source: Annotated[str, typer.Argument(metavar="IMAGE|FOLDER|VIDEO")], out: Out, **flags: Any
) -> None:
    """Turn images or a video into stimulation.csv and percepts."""
    _say(f"wrote {phosight.encode(run, source, out=out, **flags)} and the percepts beside it")


@app.command()
@with_flags(f"{MAP} {SIMULATOR} {LIMITS} {MAP_ERROR} resolution white overwrite device set")
def simulate(
    stimulation: Annotated[str, typer.Argument(metavar="STIMULATION.csv")],
    map: Annotated[str, typer.Option("--map", metavar="FILE|LAYOUT|RUN", help="The patient.")],
    out: Out,
    **flags: Any,
) -> None:
    """Show what a stimulation table would look like."""
    _say(f"wrote {len(phosight.simulate(stimulation, map=map, out=out, **flags))} file(s) to {out}")


@app.command()
@with_flags(f"{MAP} simulator {LIMITS} pulse_width frequency current duration rest frame overwrite set")
def schedule(
    stimulation: Annotated[str, typer.Argument(metavar="STIMULATION.csv")],
    map: Annotated[str, typer.Option("--map", metavar="RUN|FILE|LAYOUT", help="The patient.")],
    out: Out,
    **flags: Any,
) -> None:
    """Turn a stimulation table into timed pulse trains, if it meets the limits."""
    _say(f"wrote {phosight.schedule(stimulation, map=map, out=out, **flags)} and a report beside it")


@app.command()
@with_flags(f"trace pace dwell {MAP} simulator {LIMITS} resolution white overwrite device set")
def spell(
    text: Annotated[str, typer.Argument(metavar="TEXT|IMAGE")],
    map: Annotated[str, typer.Option("--map", metavar="FILE|LAYOUT|RUN", help="The patient.")],
    out: Out,
    **flags: Any,
) -> None:
    """Show a text over time, as many letters at once as the map can carry."""
    _say(f"wrote {phosight.spell(text, map=map, out=out, **flags)} and the video beside it")


@app.command("map")
@with_flags(f"{MAP} {SIMULATOR} {LIMITS} overwrite device set")
def describe_map(
    source: Annotated[str, typer.Argument(metavar="FILE|LAYOUT")],
    plot: Annotated[str | None, typer.Option("--plot", metavar="FILE.png", help="Draw the map.")] = None,
    out: OptionalOut = None,
    **flags: Any,
) -> None:
    """Summarise, plot or save a phosphene map."""
    from phosight.deploy.describing import describe

    _say(describe(source, plot=plot, out=out, **flags))


@app.command()
@with_flags(f"seeds rules screen vgg device data {PATIENT} set")
def compare(run: Encoder, as_json: AsJson = False, out: OptionalOut = None, **flags: Any) -> None:
    """Set a run against conventional preprocessing, under the same limits."""
    import pandas as pd

    results = phosight.compare(run, out=out, **flags)
    table = pd.DataFrame(results["encoders"], dtype=float).rename_axis("score").reset_index()
    if as_json:
        _say(json.dumps(results))
    else:
        _say(results["decision"]["sentence"])
        _say_table(table, results["report"])


@app.command()
@with_flags("data networks steps restarts vgg device set")
def reproduce(experiment: Annotated[int, typer.Argument(metavar="1|2|3|4")], out: Out, **flags: Any) -> None:
    """Run one of the 2022 paper's four experiments."""
    _say_table(phosight.reproduce(experiment, out=out, **flags), f"{out}/report.html")


@app.command()
@with_flags("device")
def sweep(config: Annotated[str, typer.Argument(metavar="SWEEP.toml")], out: Out, **flags: Any) -> None:
    """Train every combination of some settings, into one table."""
    _say_table(phosight.sweep(config, out=out, **flags), f"{out}/report.html")


@app.command()
@with_flags(f"{PATIENT} with_simulator overwrite device set")
def export(run: Encoder, out: Out, **flags: Any) -> None:
    """Write the encoder and its limits as one ONNX file."""
    # The exporter makes millions of objects and the process then ends, so collecting them is a tenth of its time lost.
    gc.disable()
    _say(f"wrote {phosight.export(run, out=out, **flags)}, checked against PyTorch")


study = typer.Typer(help="Ask sighted volunteers.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(study, name="study")


@study.command()
@with_flags("device set")
def make(config: Annotated[str, typer.Argument(metavar="STUDY.toml")], out: Out, **flags: Any) -> None:
    """Write an experiment that runs in a browser, with no server."""
    _say(f"open {phosight.make_study(config, out=out, **flags)}; give participants only the folder that it is in")


@study.command()
@with_flags("overwrite")
def analyse(
    folder: Annotated[str, typer.Argument(metavar="STUDY", help="The folder that make wrote.")],
    answers: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE|DIR]...", help="Default: STUDY/results.")
    ] = None,
    out: OptionalOut = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Mark participants' files, and compare the conditions."""
    results = phosight.analyse_study(folder, answers, out=out, **flags)
    _say_findings(results, as_json)


@app.command()
@with_flags("device")
def studio(
    encoders: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ENCODER]...", help="Runs or names to open on; runs/ is also offered."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: the first free from 7860.")] = None,
    **flags: Any,
) -> None:
    """See two encoders side by side in the browser, on this machine only."""
    from phosight.common.errors import require_extra

    require_extra("studio", "starlette", "uvicorn")
    from phosight.studio.server import serve

    serve(encoders or [], port, **flags)
