import json
import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from raid_engine import Result, Spec, analyze, execute
from raid_engine.report import list_figures, render_figures, render_report

MARKUP_NAMES = [
    '<script>alert("a")</script>',
    "\" onclick='b' $\\frac{$ {{ 7 }}",
    "</svg></pre>&amp; 剂量",
]
SHORT_RUN = {"sampler": {"chains": 2, "burn_in": 40, "draws": 40}, "test": {"replicates": 1}}
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
SVG_TAGS = {"svg", "title", "desc", "g", "rect", "line", "polyline", "polygon", "path", "text"}
METHODS = ["discover", "screen", "raid", "sensitivity", "msu", "predict"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = set(), [], []
        self.feed(html)
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.parts += [data] * (self.lasttag != "style")

    def get_attribute_values(self, name):
        return [value for key, value in self.attributes if key == name]


def simulate_table(kind="continuous", names=("arm", "dose", "y"), arms=("control", "treated")):
    rng = np.random.default_rng(0)
    arm, dose = rng.integers(0, 2, 240), rng.normal(size=240)
    score = 3 * arm * (dose > 0) + rng.normal(size=240)
    y = {
        "continuous": score,
        "count": rng.poisson(np.exp(score / 2)),
        "binary": np.take(arms, (score > 0.5).astype(int)),
        "nominal": np.take([*arms, "other"], np.digitize(score, [0, 1.5])),
        "ordinal": np.digitize(score, [-0.5, 0.5, 2]),
    }[kind]
    frame = pd.DataFrame(dict(zip(names, [np.take(arms, arm), dose, y], strict=True)))
    return frame.assign(noise=rng.normal(size=240))


@cache
def analyze_markup_table(method, kind="continuous"):
    frame = simulate_table(kind, MARKUP_NAMES, [f"<b>{name}" for name in MARKUP_NAMES[:2]])
    spec = {
        "response": MARKUP_NAMES[2],
        "types": {MARKUP_NAMES[2]: kind},
        "sets": [MARKUP_NAMES[:2]],
        "treatment": MARKUP_NAMES[0],
    } | SHORT_RUN
    if method == "predict":
        rows = [{MARKUP_NAMES[0]: f"<b>{MARKUP_NAMES[1]}", MARKUP_NAMES[1]: 0.5, "noise": None}]
        source = execute(frame, spec | {"method": "raid"})
        result = analyze(frame, {"method": method, "rows": rows}, source=source)
    else:
        grid = {"grid": {"A": [0.5, 1]}} if method == "sensitivity" else {}
        result = analyze(frame, spec | grid | {"method": method})
    return Result.model_validate_json(result.model_dump_json())


@pytest.mark.parametrize("kind", ["continuous", "binary", "ordinal", "nominal", "count"])
@pytest.mark.parametrize("method", METHODS)
def test_user_text_is_escaped_for_every_method_and_response(method, kind):
    result = analyze_markup_table(method, kind)
    html = render_report(result)
    page = Page(html)
    assert all(
        name in page.text for name in [*MARKUP_NAMES, f"<b>{MARKUP_NAMES[1]}", result.summary]
    )
    assert not page.tags & {"script", "img", "iframe", "object"}
    assert not [key for key, _ in page.attributes if key.startswith(("on", "src"))]
    targets = {"data:,", *(f"#{name}" for name in page.get_attribute_values("id"))}
    assert set(page.get_attribute_values("href")) <= targets
    assert not re.search(r"\b(nan|inf|None)\b|url\(|https?:", html)
    documents = render_figures(result)
    assert len(documents) == len(list_figures(result)) == html.count("<figure id=") > 0
    for document in documents.values():
        root = ElementTree.fromstring(document)
        assert root.tag == "{http://www.w3.org/2000/svg}svg"
        assert {element.tag.partition("}")[2] for element in root.iter()} <= SVG_TAGS


@pytest.mark.parametrize(
    ("method", "sections"),
    [
        ("discover", "findings treatment pictures pairs main-effects sets subgroups convergence"),
        ("screen", "findings treatment pictures pairs main-effects sets"),
        ("raid", "findings pictures pairs sets subgroups convergence"),
        ("sensitivity", "findings pictures pairs sets sensitivity"),
        ("msu", "findings pictures pairs sets"),
        ("predict", "predictions"),
    ],
)
def test_the_sections_come_in_order(method, sections):
    section_ids = re.findall(r'<section id="([\w-]+)"', render_report(analyze_markup_table(method)))
    assert [name for name in section_ids if name != "notes"] == [
        *sections.split(),
        "columns",
        "reproduce",
    ]


def test_the_printed_spec_is_the_results_own():
    result = analyze_markup_table("discover")
    printed = re.search("<pre>(.*)</pre>", render_report(result), re.DOTALL)[1]
    assert Spec.model_validate(json.loads("".join(Page(printed).parts))) == result.spec


def test_each_cell_shows_its_own_rows_and_mean():
    frame = simulate_table()
    text = Page(render_report(analyze(frame, {"method": "screen", "response": "y"}))).text
    cut = frame["dose"].median()
    for sign, rows in ("≤", frame["dose"] <= cut), (">", frame["dose"] > cut):
        cells = frame[rows].groupby("arm")["y"].agg(["size", "mean", "std"])
        lines = (f"{arm} {n} {mean:.3f} {sd:.3g}" for arm, n, mean, sd in cells.itertuples())
        expected = f"dose {sign} {cut:.4g}, by arm {' '.join(lines)}".replace("-", "−")
        assert expected.replace(" ", "") in text.replace(" ", "")


def test_page_states_that_there_is_no_finding():
    frame = simulate_table().assign(y=np.random.default_rng(1).normal(size=240))
    page = Page(render_report(analyze(frame, {"method": "msu", "response": "y"})))
    assert "findings" not in page.get_attribute_values("id")
    assert "This is not a finding." in page.text


def test_msu_without_a_response():
    frame = simulate_table("binary")
    page = Page(render_report(analyze(frame, {"method": "msu", "sets": [["arm", "y"]]})))
    assert "Its 4 distinct records" in page.text


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1e-3, 1e6)])
def test_tick_labels_are_distinct_at_any_scale(scale, offset):
    frame = simulate_table()
    frame[["y", "dose"]] = frame[["y", "dose"]] * scale + offset
    html = render_report(analyze(frame, {"method": "msu", "response": "y"}))
    figure = re.search('id="figure-finding-1-distribution">.*?</svg>', html, re.DOTALL)[0]
    ticks = re.findall('text-anchor="middle" fill="#56616f">([^<]*)', figure)
    assert len(set(ticks)) == len(ticks) >= 2
    low, high = re.search(r"runs from (\S+) .*? to (\S+) \(dose", Page(html).text).groups()
    assert low != high


def test_threads_give_the_same_page():
    results = [analyze_markup_table(method) for method in METHODS] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(render_report, results)) == list(map(render_report, results))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_browser_logs_no_errors_and_requests_no_resources(tmp_path):
    body, requested_paths = render_report(analyze_markup_table("discover")).encode(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Security-Policy", POLICY)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--dump-dom",
            "--disable-background-networking",
            "--disable-component-update",
            "--enable-logging=stderr",
        ] + ["--no-sandbox"] * (os.geteuid() == 0)
        address = f"http://127.0.0.1:{server.server_port}/"
        command = ["chromium", *flags, f"--user-data-dir={tmp_path}", address]
        completed = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        server.shutdown()
    assert "To reproduce this" in completed.stdout
    # The policy turns any request, to any host, into a console error.
    assert [line for line in completed.stderr.splitlines() if ":CONSOLE" in line] == []
    assert requested_paths == ["/"]
