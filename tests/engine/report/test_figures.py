"""Figures are checked as a reader sees them: by the text and the coordinates of their SVG."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from raid_engine import analyze
from raid_engine.report import render_figures, render_report
from raid_engine.report.figures.canvas import MUTED, STYLES
from raid_engine.report.measures import select_measures


def simulate_trial(row_count=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "arm": rng.choice(["placebo", "drug"], row_count),
            "sex": rng.choice(["F", "M"], row_count),
            "age": rng.uniform(20, 80, row_count),
        }
    )
    effect = (frame.arm == "drug") * (frame.sex == "F")
    return frame.assign(y=2 * effect + rng.normal(size=row_count)), rng


def screen_table(frame, **fields):
    return analyze(frame, {"method": "screen", "response": "y"} | fields)


def parse_figure(result, name):
    return ElementTree.fromstring(render_figures(result)[name])


def list_texts(root):
    return [element.text for element in root.findall(".//{*}text")]


def read_axis(root, coordinate, anchor):
    """Return the linear map from pixels to values that the axis' tick labels imply."""
    ticks = [
        (float(element.get(coordinate)), float(element.text.replace("−", "-")))
        for element in root.findall(f".//{{*}}text[@text-anchor='{anchor}'][@fill='{MUTED}']")
    ]
    pixels, values = np.transpose(ticks)
    baseline_offset = 4.2 if coordinate == "y" else 0
    return np.polynomial.Polynomial.fit(pixels - baseline_offset, values, 1)


def test_forest_plot_draws_each_interval_beside_its_p_value():
    result = screen_table(simulate_trial()[0], treatment="arm")
    root = parse_figure(result, "forest-1")
    to_value = read_axis(root, "x", "middle")
    bars = root.findall(f".//{{*}}line[@stroke='{STYLES[0].color}']")
    drawn = [[to_value(float(bar.get(end))) for end in ("x1", "x2")] for bar in bars]
    expected = [effect.interval for effect in result.treatment_effects[1:]]
    assert np.array(drawn) == pytest.approx(np.array(expected), abs=0.01)
    texts = list_texts(root)
    assert texts[texts.index("sex") + 1].startswith("interaction: ")
    assert "not a test" in texts[-1]


def test_curves_come_first_and_show_a_step():
    frame, rng = simulate_trial()
    frame["y"] = 5 * (frame.age > 60) * (frame.sex == "F") + rng.normal(size=len(frame))
    result = screen_table(frame)
    assert next(iter(render_figures(result))) == "finding-1-curves"
    root = parse_figure(result, "finding-1-curves")
    points = root.find(".//{*}polyline").get("points").split()
    x, y = np.array([point.split(",") for point in points], float).T
    ages, means = read_axis(root, "x", "middle")(x), read_axis(root, "y", "end")(y)
    assert np.interp([58, 62], ages, means) == pytest.approx([0, 5], abs=0.5)


def test_each_of_many_levels_gets_a_panel():
    frame, rng = simulate_trial(800)
    frame["site"] = rng.choice(list("ABCDEFGH"), 800)
    frame["y"] = frame.age / 10 * (frame.site < "E") + rng.normal(size=800)
    texts = list_texts(parse_figure(screen_table(frame), "finding-1-curves"))
    assert {f"site = {site}" for site in "ABCDEFGH"} <= set(texts)


def test_censored_response_has_numbers_at_risk_and_predicted_curves():
    frame, rng = simulate_trial()
    times, limits = rng.exponential(10 * np.exp(frame.y / 2)), rng.uniform(0, 60, len(frame))
    frame = frame.assign(y=np.minimum(times, limits), status=1 * (times < limits))
    sampler = {"chains": 2, "burn_in": 40, "draws": 40}
    fields = {"event": "status", "treatment": "arm", "sets": [["arm", "sex"]], "sampler": sampler}
    result = screen_table(frame, method="discover", **fields)
    texts = list_texts(parse_figure(result, "arms-kaplan-meier"))
    for arm, rows in frame.groupby("arm"):
        start = texts.index(arm) + 1
        assert texts[start : start + 3] == [str((rows.y >= time).sum()) for time in (0, 10, 20)]
    assert len(parse_figure(result, "finding-1-survival").findall(".//{*}polygon")) == 4
    page = render_report(result)
    assert f"{frame.status.sum()}, where status is 1" in page
    assert "<td>status</td><td>binary</td><td>event status</td>" in page


def test_error_bars_allow_for_clusters():
    frame, _ = simulate_trial(80)
    replicated = frame.loc[frame.index.repeat(5)].rename_axis("unit").reset_index()
    result = screen_table(replicated, cluster="unit", sets=[["arm", "sex"]])
    row = next(row for row in result.interactions if row.variables == ["arm", "sex"])
    measure = select_measures(row, result.response)[0]
    for cell in row.observed:
        units = frame.y[(frame.arm == cell.levels[0]) & (frame.sex == cell.levels[1])]
        expected = stats.ttest_1samp(units, 0).confidence_interval()
        assert measure.estimate(cell)[1:] == pytest.approx(tuple(expected), abs=1e-6)


def test_counts_with_an_exposure_are_shown_as_rates():
    frame, rng = simulate_trial()
    frame["years"] = rng.uniform(1, 3, len(frame)) * np.where(frame.sex == "F", 10, 1)
    frame["y"] = rng.poisson(frame.years * np.where(frame.y > 1, 3, 1))
    result = screen_table(frame, exposure="years", sets=[["arm", "sex"]])
    totals = frame.groupby(["arm", "sex"])[["y", "years"]].sum()
    assert "Rate of y" in " ".join(list_texts(parse_figure(result, "finding-1-mean")))
    texts = list_texts(parse_figure(result, "finding-1-distribution"))
    assert {f"{rate:.3g}" for rate in totals.y / totals.years} <= set(texts)


def test_control_characters_and_long_names_give_well_formed_documents():
    name = "dose\x0b" + " of a very long name" * 8
    result = screen_table(simulate_trial()[0].rename(columns={"sex": "sex2"}), treatment="arm")
    renamed = result.model_validate_json(
        result.model_dump_json().replace("sex2", name.replace("\x0b", "\\u000b"))
    )
    for document in render_figures(renamed).values():
        ElementTree.fromstring(document.encode())
    assert name.replace("\x0b", "\ufffd") in "".join(parse_figure(renamed, "forest-1").itertext())
