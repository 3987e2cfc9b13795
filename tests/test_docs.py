"""The manual's links resolve, its Python examples run, and its tables match their script."""

import ast
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import simulate
from raid_cli.client import Client
from raid_engine.spec import Sampler, parse_spec
from raid_engine.study import defaults
from raid_store.keys import create_key

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", simulate.SIMULATORS)
def test_example_table_matches_its_script(name):
    simulated = simulate.SIMULATORS[name](np.random.default_rng(0))
    stored = pd.read_csv(ROOT / "examples" / f"{name}.csv")
    pd.testing.assert_frame_equal(simulated, stored, check_dtype=False)


def test_the_cohort_has_the_papers_size_and_margins():
    cohort = pd.read_csv(ROOT / "examples" / "cohort.csv")
    assert (len(cohort), len(cohort.dropna())) == (400, 234)
    proportions = cohort["Grade"].value_counts(normalize=True).sort_index()
    assert proportions.tolist() == pytest.approx(np.array([73, 115, 27, 17, 2]) / 234, abs=0.005)
    quartiles = cohort["DexClWk07"].quantile([0, 0.25, 0.5, 0.75, 1])
    assert quartiles.tolist() == pytest.approx([1.99, 9.03, 14.69, 25.03, 458.07], rel=0.01)


SHORT_SAMPLER = Sampler(chains=2, burn_in=20, draws=20)
EXPECTED_OUTPUT = {
    "client.md": "sex × dose",
    "input.md": "4.25",
    "msu.md": "a and b tell 0.73 bits more about y together than apart",
    "panels.md": "age × dose for gene_7",
    "raid.md": "'0.5':",
    "spec.md": "treatment × genotype",
    "trial-tutorial.md": "death 509 placebo",
    "tutorial.md": "DexClWk07 × AlbuminWk07",
}


def extract_python_source(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def build_client_class(url, api_key):
    class ShortRunClient(Client):
        """A client that always connects to the test service, and requests short chains."""

        def __init__(self, *_, **options):
            super().__init__(url, **options | {"key": api_key})

        def submit(self, dataset, spec, **options):
            spec = parse_spec(spec)
            if spec.method != "predict":
                spec = spec.model_copy(update={"sampler": SHORT_SAMPLER})
            return super().submit(dataset, spec, **options)

    return ShortRunClient


@pytest.mark.parametrize("page", list(filter(extract_python_source, PAGES)), ids=lambda p: p.name)
def test_python_examples_run(page, owner, request, tmp_path, monkeypatch, capsys):
    """A page's examples share one namespace, and print their expressions as a console does."""
    source = extract_python_source(page)
    if "raid_cli.client" in source:
        service = request.getfixturevalue("embedded")
        client_class = build_client_class(service.url, create_key(service.database, "docs", owner))
        monkeypatch.setattr("raid_cli.client.Client", client_class)
    monkeypatch.setattr(defaults, "_MAX_SWEEPS", 1000)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    exec(compile(ast.Interactive(ast.parse(source).body), page.name, "single"), {})

    assert EXPECTED_OUTPUT.get(page.name, "") in capsys.readouterr().out
