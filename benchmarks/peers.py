"""Peers in R, run through `Rscript` where they are installed."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

_PPMX = """
suppressMessages(library(ppmSuite)); set.seed({seed})
d <- read.csv("in.csv", stringsAsFactors = TRUE)
seconds <- system.time(fit <- {call}, X = d[names(d) != "y"], consim = 2,
    simParms = c(0, 2, .1, .5, 2, .1, 1), modelPriors = c(0, 100, {max_sd}, 10),
    draws = {sweeps}, burn = {burn_in}, thin = {thin}))
write.table(fit$Si, "out.csv", sep = ",", row.names = FALSE, col.names = FALSE)
cat("\\n", seconds[["user.self"]] + seconds[["sys.self"]])
"""

_ARULES = """
suppressMessages(library(arules))
d <- read.csv("in.csv", colClasses = "factor")
clusters <- lapply(split(d[names(d) != "cluster"], d$cluster), as, "transactions")
settings <- list(support = .25, confidence = .5, minlen = 2, maxlen = 2)
quiet <- list(verbose = FALSE)
seconds <- system.time(for (each in clusters) apriori(each, settings, control = quiet))
cat("\\n", seconds[["user.self"]] + seconds[["sys.self"]])
"""

_PAIR_LOOP = """
suppressMessages(library({package}))
d <- read.csv("in.csv"); x <- grep("^X", names(d), value = TRUE)
seconds <- system.time(for (pair in combn(x, 2, paste, collapse = ":"))
    {function}(reformulate(c(x, pair{terms}), quote({response})), d))
cat("\\n", seconds[["user.self"]] + seconds[["sys.self"]])
"""

_LIMMA = """
suppressMessages(library(limma))
d <- read.csv("in.csv", stringsAsFactors = TRUE); y <- t(d[grep("^y", names(d))])
design <- model.matrix(~ ({terms})^2, d)
seconds <- system.time(eBayes(lmFit(y, design)))
cat("\\n", seconds[["user.self"]] + seconds[["sys.self"]])
"""


class Run(NamedTuple):
    labels: np.ndarray
    seconds: float


def _find_rscript(package: str) -> str | None:
    """An `Rscript` that has the package: the one on the path, or one named in `RSCRIPT`."""
    for program in filter(None, [shutil.which("Rscript"), os.environ.get("RSCRIPT")]):
        if not subprocess.run(
            [program, "-e", f"library({package})"], capture_output=True
        ).returncode:
            return program
    return None


def _run_script(program: str, script: str, frame: pd.DataFrame, directory: str) -> float:
    frame.to_csv(Path(directory, "in.csv"), index=False)
    Path(directory, "run.R").write_text(script)
    completed = subprocess.run(
        [program, "run.R"], cwd=directory, capture_output=True, text=True, check=True
    )
    return json.loads(completed.stdout.split()[-1])


def run_ppm_suite(
    frame: pd.DataFrame, ordinal: bool, burn_in: int, draws: int, thin: int, seed: int = 0
) -> Run | None:
    """The default model on `frame`, whose `y` is continuous or counts categories from 0."""
    if not (program := _find_rscript("ppmSuite")):
        return None
    frame = frame.apply(lambda x: _convert_column(x, ordinal))
    call, max_sd = "gaussian_ppmx(d$y", 0.5
    if ordinal:
        cuts = f"c(-1e5, seq(0, 1, length.out = {frame['y'].max()}), 1e5)"
        call, max_sd = f"ordinal_ppmx(d$y, {cuts}", 0.1
    script = _PPMX.format(
        call=call,
        max_sd=max_sd,
        sweeps=burn_in + draws * thin,
        burn_in=burn_in,
        thin=thin,
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as directory:
        seconds = _run_script(program, script, frame, directory)
        return Run(np.loadtxt(Path(directory, "out.csv"), int, delimiter=",", ndmin=2) - 1, seconds)


def _convert_column(column: pd.Series, ordinal: bool) -> pd.Series:
    if column.name == "y" and ordinal:
        return column
    if column.nunique() == 2:
        return "level" + column.astype(str)
    return (column - column.mean()) / column.std()


def time_arules(items: pd.DataFrame, clusters: np.ndarray) -> float | None:
    """CPU seconds for `apriori` to list every cluster's two-item rules."""
    if not (program := _find_rscript("arules")):
        return None
    with tempfile.TemporaryDirectory() as directory:
        return _run_script(program, _ARULES, items.assign(cluster=clusters), directory)


def time_limma(frame: pd.DataFrame, covariates: list[str]) -> float | None:
    """CPU seconds for one linear model with every pair's product, for each column named y..."""
    if not (program := _find_rscript("limma")):
        return None
    with tempfile.TemporaryDirectory() as directory:
        return _run_script(program, _LIMMA.format(terms=" + ".join(covariates)), frame, directory)


def time_pair_loop(
    frame: pd.DataFrame, package: str, function: str, response: str, terms: str = ""
) -> float | None:
    """CPU seconds to fit one model for each pair's product, beside linear main effects."""
    if not (program := _find_rscript(package)):
        return None
    script = _PAIR_LOOP.format(package=package, function=function, response=response, terms=terms)
    with tempfile.TemporaryDirectory() as directory:
        return _run_script(program, script, frame, directory)
