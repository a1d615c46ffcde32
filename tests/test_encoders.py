import numpy as np
import pytest
import torch
from helpers import untrained
from hypothesis import given
from hypothesis import strategies as st

from phosight import PhosightError
from phosight.common.gradients import straight_through
from phosight.encoders.rounding import CappedSwitches
from phosight.networks.paper import PaperDecoder, PaperEncoder

SMALL = {"size": 32, "width": 16, "map": "grid:9x9,dropout=0.1"}


def pictures(seed):
    noise = torch.rand(2, 1, 32, 32, generator=torch.Generator().manual_seed(seed))
    return torch.cat([noise, noise[:1] * 0, noise[:1] * 0 + 1])


def test_paper_networks_have_the_published_sizes():
    networks = PaperEncoder(), PaperDecoder(), PaperEncoder(electrodes=650)
    assert [sum(p.numel() for p in each.parameters()) for each in networks] == [85_225, 338_641, 595_476]
    assert sum(p.numel() for p in untrained(networks="paper").encoder.parameters()) == 85_225
    assert sum(p.numel() for p in untrained(networks="paper", map="quadrant:650").encoder.parameters()) == 595_476


def test_straight_through_is_the_papers():
    u = torch.tensor([-2, -0.1, 0.3, 1.5], requires_grad=True)
    hard = straight_through((2 * u).sigmoid())
    hard.sum().backward()
    assert hard.tolist() == [0, 0, 1, 1]
    torch.testing.assert_close(u.grad, (1 - u.detach().tanh() ** 2) / 2)


@pytest.mark.parametrize("encoder", ["learned", "threshold", "dither", "canny", "sobel"])
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 9), st.integers(1, 4), st.integers(2, 16), st.booleans())
def test_no_limit_is_ever_exceeded(encoder, seed, cap, channels, groups, levels, video):
    limits = {"max_active": cap, "channels": channels, "raster_groups": groups, "levels": levels, "video": video}
    current = 110 + seed
    model = untrained(encoder=encoder, simulator="cortical", max_current=current, max_charge=18, **limits, **SMALL)
    generator, state = torch.Generator().manual_seed(seed), None
    for weight in model.encoder.parameters():
        weight.data = torch.randn(weight.shape, generator=generator) * (seed % 7) / 3
    for _ in range(2):
        sent, state = model.encoder.step(pictures(seed), state)
        sent = sent.detach().double()
        assert sent.min() >= 0 and sent.max() * 170 / 1000 <= 18 and len(sent.unique()) <= levels
        assert (sent > 0).sum(1).max() <= cap and not sent[:, model.map.dead].any()
        assert model.encoder.patient.budget.groups == groups
        for group in range(groups):
            together = sent[:, model.encoder.patient.budget.group == group]
            assert (together > 0).sum(1).max() <= channels and together.sum(1).max() <= current


@pytest.mark.parametrize("encoder", ["learned", "threshold", "dither"])
@pytest.mark.parametrize(
    ("limits", "count"), [({"max_active": 7}, 7), ({"channels": 3}, 3), ({"max_current": 650, "levels": 2}, 5)]
)
def test_each_limit_is_reached_on_white(encoder, limits, count):
    """An encoder that sent nothing would meet every limit."""
    model = untrained(encoder=encoder, simulator="cortical", thresholds=False, **limits, **SMALL)
    assert count - (encoder == "dither") <= (model.encoder(torch.ones(1, 1, 32, 32)) > 0).sum() <= count


@pytest.mark.parametrize("settings", [{}, {"encoder": "dither"}, {"encoder": "threshold"}, {"estimator": "ste"}])
def test_a_cap_on_white_is_used_and_spread_out(settings):
    (sent,) = untrained(max_active="10%", **settings).encoder(torch.ones(1, 1, 128, 128))
    assert set(sent.tolist()) == {0, 1} and 80 <= sent.sum() <= 102
    assert sent.view(2, 16, 2, 16).sum((1, 3)).min() >= 12


@pytest.mark.parametrize("layout", ["paper", "quadrant:650"])
def test_dither_keeps_the_grey_level(layout):
    greys = torch.tensor([0.1, 0.5, 0.8])
    sent = untrained(encoder="dither", map=layout).encoder(greys.view(3, 1, 1, 1).expand(3, 1, 128, 128))
    np.testing.assert_allclose(sent.mean(1), greys, atol=0.02)


def test_the_stimulator_preset():
    sent = untrained(simulator="cortical", stimulator="cerestim96", map="utah:1").encoder(torch.ones(1, 1, 128, 128))
    assert 50 < (sent > 0).sum() <= 96 and 100 < sent.max() <= 120 and not (sent % 8).any()


@given(st.integers(0, 999), st.booleans())
def test_every_current_that_is_sent_is_seen(seed, video):
    model = untrained(simulator="cortical", video=video, **SMALL)
    generator, sent_before, seen = torch.Generator().manual_seed(seed), None, None
    for weight in model.encoder.parameters():
        weight.data = torch.randn(weight.shape, generator=generator) / 5
    for _ in range(8 if video else 1):
        sent, sent_before = model.encoder.step(pictures(seed), sent_before)
        _, seen = model.simulator.step(sent, seen)
        assert (seen[:, 0] > model.simulator.threshold)[sent > 0].all()


@given(st.integers(0, 999), st.integers(1, 30))
def test_the_switches_meet_a_cap_exactly(seed, cap):
    values = 3 * torch.rand(4, 5, 40, generator=torch.Generator().manual_seed(seed)) - seed % 4
    ranks = [torch.where(torch.arange(40) < 5, -1, torch.linspace(0, 1e-3, 40))[None]] * 4
    on = torch.cat(list(map(CappedSwitches(ranks, torch.ones(5, 160), cap, 0), values)), 1)
    assert on.sum(1).tolist() == [cap] * 5 and not on.view(5, 4, 40)[..., :5].any()


def test_at_the_cap_one_electrode_pushes_others_off():
    values = torch.linspace(0.3, 0.9, 60).view(2, 1, 30).requires_grad_()
    switches = CappedSwitches([torch.zeros(1, 30)] * 2, torch.ones(1, 60), 20, temperature=1)
    first, last = map(switches, values)
    (push,) = torch.autograd.grad(last.sum(), values, retain_graph=True)
    (total,) = torch.autograd.grad(first.sum() + last.sum(), values)
    assert (push[0] < 0).all() and total.abs().max() < 0.01 * push.abs().max()


def test_nothing_non_finite_becomes_stimulation():
    encoder, images = untrained(**SMALL).encoder, pictures(0)
    images[0, 0, 3, 3] = float("nan")
    with pytest.raises(PhosightError, match="input holds NaN"):
        encoder(images)
    assert not encoder.encode(images).stimulation[0].any()
    encoder.network.output.bias.data.fill_(float("inf"))
    with pytest.raises(PhosightError, match="weights"):
        encoder(pictures(0))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_charge": 4}, "rheobase"),
        ({"max_current": 5}, "no room"),
        ({"raster_groups": 9}, "do not fit"),
        ({"stimulator": "cerestim96", "levels": 20}, "more than the 16"),
        ({"max_active": "0.01%"}, "allows none"),
        ({"max_amplitude": 90, "simulator": "gaussian"}, "needs --simulator cortical"),
    ],
)
def test_impossible_limits_are_refused(limits, message):
    with pytest.raises(PhosightError, match=message):
        untrained(**{"simulator": "cortical"} | limits)
