"""Draws as the Arrow table that users download and `predict` reads. `docs/raid.md` has its form."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.errors import InputError
from raid_engine.partition.draws import Draws, concatenate_draws
from raid_engine.partition.model_builder import PartitionModel
from raid_engine.partition.state import CATEGORICAL, COUNT

FORMAT = 1


class FitMetadata(NamedTuple):
    """The covariates and rows that the model was fitted to."""

    covariates: list[str]
    rows: list[int]
    """The table row index of each label. A row with a frequency is repeated."""
    successes: list[bool] | None = None
    """With `trials`: whether each label belongs to a success."""
    class_weights: list[float] | None = None
    """If rare categories were oversampled: each category's relative inverse sampling rate."""


def serialize_draws(
    chains: Sequence[Draws], model: PartitionModel, metadata: FitMetadata
) -> pa.Table:
    draws, draws_per_chain = concatenate_draws(chains), len(chains[0].cluster_counts)
    chain, draw = np.divmod(np.arange(len(draws.cluster_counts), dtype=np.int32), draws_per_chain)
    columns = {
        "chain": chain,
        "draw": draw,
        "clusters": draws.cluster_counts,
        "log_posterior": draws.log_posterior,
        "labels": _build_list_array(draws.labels, np.full(len(chain), draws.labels.shape[1])),
    }
    shift, scale = _get_unit_transform(model, draws.parameters.shape[1])
    parameters = shift + scale * draws.parameters
    for name, part in _get_parameter_slices(model).items():
        values = parameters[:, part]
        columns[name] = _build_list_array(values, draws.cluster_counts * values.shape[1])
    if "sd" in columns:
        predictor_counts = np.full(len(chain), draws.hyperparameters.shape[2])
        columns["mu0"] = _build_list_array(
            shift[:-1] + scale * draws.hyperparameters[:, 0], predictor_counts
        )
        columns["sigma0"] = _build_list_array(scale * draws.hyperparameters[:, 1], predictor_counts)
    fields = {name: value for name, value in metadata._asdict().items() if value is not None}
    return pa.table(columns, metadata={"raid": json.dumps({"format": FORMAT} | fields)})


def read_fit_metadata(table: pa.Table) -> FitMetadata:
    metadata = json.loads(table.schema.metadata[b"raid"])
    if metadata["format"] > FORMAT:
        raise InputError("newer_format", "these draws were stored by a later version; upgrade")
    return FitMetadata(*map(metadata.get, FitMetadata._fields))


def deserialize_draws(table: pa.Table, model: PartitionModel) -> Draws:
    def read_matrix(name: str, row_count: int) -> np.ndarray:
        return table[name].combine_chunks().flatten().to_numpy().reshape(row_count, -1)

    clusters = table["clusters"].to_numpy()
    parameters = np.hstack(
        [read_matrix(name, clusters.sum()) for name in _get_parameter_slices(model)]
    )
    shift, scale = _get_unit_transform(model, parameters.shape[1])
    hyperparameters = np.zeros((len(table), 2, 1))
    if "sd" in table.column_names:
        mu0, sigma0 = read_matrix("mu0", len(table)), read_matrix("sigma0", len(table))
        hyperparameters = np.stack([mu0 - shift[:-1], sigma0], axis=1) / scale
    return Draws(
        read_matrix("labels", len(table)),
        clusters,
        (parameters - shift) / scale,
        hyperparameters,
        table["log_posterior"].to_numpy(),
    )


def _get_parameter_slices(model: PartitionModel) -> dict[str, slice]:
    if model.response.family == CATEGORICAL:
        return {"probabilities": slice(None)}
    if model.response.family == COUNT:
        return {"rate": slice(None)}
    slopes = {"coefficients": slice(1, -1)} if model.response.y.shape[1] > 2 else {}
    return {"mean": slice(0, 1), **slopes, "sd": slice(-1, None)}


def _get_unit_transform(model: PartitionModel, parameter_count: int) -> tuple[Floats, float]:
    """Return the shift (parameters,) and the scale that undo the response's standardisation."""
    return model.standardization.centre * (
        np.arange(parameter_count) == 0
    ), model.standardization.sd


def _build_list_array(values: Floats | Ints, lengths: Ints) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), values.ravel())
