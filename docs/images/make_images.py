"""Writes the manual's figures, from the simulated examples. Needs chromium.

python docs/images/make_images.py
"""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

from raid_engine import analyze, read_table
from raid_engine.report import render_figures, render_report

IMAGE_DIRECTORY = Path(__file__).resolve().parent
FIRST_CARD_STYLE = """<style>
body { padding: 0 8px }
header, h2, section:not(#pictures), article:not(#finding-1) { display: none }
</style>"""
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--window-size=900,1400",
    "--force-device-scale-factor=1.5",
]


def write_tutorial_figures() -> None:
    trial = IMAGE_DIRECTORY.parents[1] / "examples" / "survival_trial.csv"
    spec = {"response": "survival_months", "treatment": "arm", "sets": [["arm", "sex"]]}
    result = analyze(read_table(trial.read_bytes(), trial.name), spec | {"method": "screen"})
    documents = render_figures(result)
    for file_name, name in ("forest.svg", "forest-1"), ("curves.svg", "finding-1-curves"):
        (IMAGE_DIRECTORY / file_name).write_text(documents[name], encoding="utf-8")


def write_finding_screenshot() -> None:
    trial = IMAGE_DIRECTORY.parents[1] / "examples" / "trial.csv"
    spec = {"response": "response", "sampler": {"max_sweeps": 300_000}}
    result = analyze(read_table(trial.read_bytes(), trial.name), spec)
    with TemporaryDirectory() as directory:
        page, screenshot = Path(directory, "page.html"), Path(directory, "shot.png")
        page.write_text(render_report(result) + FIRST_CARD_STYLE, encoding="utf-8")
        root_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        files = [f"--user-data-dir={directory}", f"--screenshot={screenshot}", page.as_uri()]
        subprocess.run(["chromium", *FLAGS, *root_flags, *files], check=True, capture_output=True)
        with Image.open(screenshot) as opened:
            image = opened.convert("RGB")
    card = image.crop(ImageOps.invert(image).getbbox())
    card.quantize(256).save(IMAGE_DIRECTORY / "finding.png", optimize=True)


if __name__ == "__main__":
    write_tutorial_figures()
    write_finding_screenshot()
