import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY
from scipy import ndimage, stats

import phosight
from phosight import PhosightError
from phosight.evaluation.statistics import block_size, confidence_margin, paired_p
from phosight.implant.field import VisualField
from phosight.metrics.fsim import fsim
from phosight.metrics.roc import Roc
from phosight.networks.vgg import vgg_features
from phosight.rendering.blur import Blur, correlation
from phosight.tasks.boundary import Boundary
from phosight.training.stages import decoder_steps

SMALLEST = {"size": 32, "width": 16, "steps": 2, "batch": 2, "device": "cpu"}


def test_auc_is_the_rank_statistic():
    rng = np.random.default_rng(0)
    labels = rng.random(5000) < 0.2
    guesses = torch.tensor(rng.normal(labels, 1)).float().sigmoid()
    scores = Roc().add(guesses, torch.tensor(labels)).scores()
    ranks = stats.mannwhitneyu(guesses[labels], guesses[~labels]).statistic
    assert scores["auc"] == pytest.approx(ranks / labels.sum() / (~labels).sum(), abs=1e-4)
    assert scores["sensitivity"] == pytest.approx(float((guesses[labels] > 0.5).float().mean()), abs=1e-3)
    assert scores["precision"] == pytest.approx(labels[guesses > 0.5].mean(), abs=1e-3)


def test_readability_is_pearson_after_a_blur():
    percept, target = np.random.default_rng(0).random((2, 40, 40), dtype=np.float32)
    blurred = Blur(1.5, VisualField(0, 10, 0, 10), (40, 40), (40, 40))(torch.tensor(percept)[None, None])
    expected = stats.pearsonr(ndimage.gaussian_filter(percept, 6).ravel(), target.ravel()).statistic
    assert float(correlation(blurred, torch.tensor(target)[None, None])) == pytest.approx(expected, abs=1e-4)


def test_fsim_falls_with_damage():
    image = (
        torch.rand(1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
        .repeat_interleave(8, 2)
        .repeat_interleave(8, 3)
    )
    blurred = [torch.tensor(ndimage.gaussian_filter(image.numpy(), (0, 0, s, s))) for s in (0, 1, 4)]
    same, slight, heavy = fsim(torch.cat(blurred), image.expand(3, -1, -1, -1)).tolist()
    assert same == pytest.approx(1) and same > slight > heavy > 0


def test_weighted_cross_entropy():
    loss = Boundary().loss(torch.tensor([0.8, 0.4]), torch.tensor([1.0, 0.0]))
    assert float(loss) == pytest.approx(-(0.925 * np.log(0.8) + 0.075 * np.log(0.6)) / 2, rel=1e-4)


def test_statistics():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.3, 1, 100), rng.normal(0, 1, 100)
    assert paired_p(first, second, comparisons=3) == pytest.approx(3 * stats.ttest_rel(first, second).pvalue)
    assert confidence_margin(first) == pytest.approx(1.984 * stats.sem(first), rel=1e-3)
    steps = rng.normal(size=(100, 64))
    assert (block_size(steps), block_size(steps.cumsum(0))) == (1, 10)


def test_a_failed_download_names_the_remedy(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(PhosightError, match="--vgg FILE"):
        vgg_features(2, None)


def test_compare_gives_every_rule_the_same_terms(tmp_path, photos, vgg):
    run = phosight.train(data=photos, task="boundary", max_active="25%", vgg=vgg, out=tmp_path / "run", **TINY)
    results = phosight.compare(run, seeds=2, rules="canny,hed")

    def per_image_auc(folders):
        return np.mean([pd.read_csv(run.path / folder / "per_image.csv")["auc"] for folder in folders], axis=0)

    assert list(results["encoders"]) == ["learned", "canny", "hed"]
    assert all(row["active"] <= 0.25 and row["auc_sd_over_seeds"] > 0 for row in results["encoders"].values())
    ours, theirs = (
        per_image_auc(path) for path in (["", "compare/learned-seed1"], [f"compare/canny-seed{n}" for n in (0, 1)])
    )
    assert results["encoders"]["canny"]["p"] == pytest.approx(min(2 * stats.ttest_rel(ours, theirs).pvalue, 1))
    rival = phosight.Run(run.path / "compare" / "canny-seed1")
    assert all(getattr(rival.config, group) == getattr(run.config, group) for group in ("limits", "patient", "dataset"))
    assert rival.config.steps == decoder_steps(run.config)
    written = rival.report.stat().st_mtime_ns
    assert phosight.compare(run, seeds=2, rules="canny,hed") == results and rival.report.stat().st_mtime_ns == written


def test_screening_on_the_cortical_simulator(tmp_path, photos):
    run = phosight.train(data=photos, simulator="cortical", out=tmp_path / "run", **TINY)
    results = phosight.compare(run, seeds=1, screen=True)
    assert {"threshold", "dither", "canny", "sobel"} <= results["screening"].keys()
    assert list(results["encoders"]) == ["learned", min(results["screening"], key=results["screening"].get)]


def test_sweep(tmp_path, photos):
    shared = f"data = '{photos}'\nsize = 32\nsteps = 2\nmap = 'grid:8x8'\n"
    (tmp_path / "sweep.toml").write_text(f"{shared}[sweep]\nmax-active = [2, 6]\nlevels = [2, 4]\n")
    phosight.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    assert table[["max_active", "levels"]].to_numpy().tolist() == [[2, 2], [2, 4], [6, 2], [6, 4]]
    assert (table["active"] * 64 <= table["max_active"]).all()


def test_experiment_1(tmp_path, photos):
    table = phosight.reproduce(1, data=photos, out=tmp_path, map="grid:8x8", **SMALLEST).set_index("result")
    restarts = pd.read_csv(tmp_path / "restarts.csv")
    assert len(restarts) == 5 and table.loc["published", "mse"] == 0.018
    assert table.loc["paper's method, best on validation", "mse"] == pytest.approx(restarts["mse"].min())
    config = phosight.Run(tmp_path / "paper-method").config
    assert (config.estimator, config.prior, config.decoder_phase, config.readability) == ("ste", 0, 0, 0)


def test_experiment_2(tmp_path, photos):
    table = phosight.reproduce(2, data=photos, out=tmp_path, map="grid:8x8", restarts=1, **SMALLEST)
    kappas = table.loc[table["recipe"] == "paper", "kappa"].round(5).tolist()
    assert (len(kappas), kappas[0], kappas[6], kappas[-1]) == (13, 0.00669, 0.5, 0.99331)
    assert pd.read_csv(tmp_path / "regressions.csv")["score"].tolist() == ["active", "mse"]


def test_experiment_3(tmp_path, photos, vgg):
    table = phosight.reproduce(3, data=photos, vgg=vgg, out=tmp_path, map="grid:8x8", **SMALLEST)
    ours = table[table["source"] == "ours"].set_index(["task", "method"])
    assert len(ours) == 12 and ours["fsim"].count() == 8
    assert ours.loc[("boundary", "canny"), "auc"] == phosight.Run(tmp_path / "canny-boundary").metrics["auc"]
    assert pd.read_csv(tmp_path / "depths.csv")["depth"].tolist() == [1, 2, 3, 4, 5]
    assert (tmp_path / "roc.png").exists()


def test_experiment_4(tmp_path, photos):
    table = phosight.reproduce(4, data=photos, out=tmp_path, **SMALLEST)
    assert table["phosphenes"].tolist() == [650, 650, 488, 488, 325, 325]
    first, second = (pd.read_csv(tmp_path / f"paper-method-{count}" / "per_image.csv")["auc"] for count in (650, 488))
    test = pd.read_csv(tmp_path / "tests.csv").iloc[0]
    assert test["difference"] == pytest.approx((first - second).mean())
    assert test["p"] == pytest.approx(min(6 * stats.ttest_rel(first, second).pvalue, 1))


def test_spare_cores_take_whole_runs(tmp_path, photos, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr("phosight.experiments.sweep._WORTHWHILE_STEPS", 0)
    monkeypatch.setattr("phosight.training.job.Job.prepare", None)
    (tmp_path / "sweep.toml").write_text(
        f"data = '{photos}'\nsize = 32\nsteps = 2\nmap = 'grid:8x8'\n[sweep]\nseed = [0, 1]\n"
    )
    assert phosight.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")["mse"].nunique() == 2
