"""The design fields of a spec, and the columns that they name."""

from raid_engine.spec import Spec

INFERRED_FIELDS = ("cluster", "frequency", "trials", "event")
VALUE_FIELDS = ("frequency", "trials", "exposure", "sampling_weights", "event", "entry")
"""The fields that name a column with one value for each row. Such a column is never a covariate."""


def get_value_columns(spec: Spec) -> dict[str, str]:
    """Return the column name of each of `VALUE_FIELDS` that is in use."""
    return {field: name for field in VALUE_FIELDS if (name := getattr(spec, field))}


def get_cluster_columns(spec: Spec) -> list[str]:
    return [spec.cluster] if isinstance(spec.cluster, str) else spec.cluster or []


def has_frequency_response(spec: Spec) -> bool:
    return spec.response is not None and spec.frequency == spec.response


def disable_inference(spec: Spec) -> Spec:
    """Return `spec` with False in each of `INFERRED_FIELDS` that is None."""
    unset_fields = [field for field in INFERRED_FIELDS if getattr(spec, field) is None]
    return spec.model_copy(update=dict.fromkeys(unset_fields, False))


def list_searched_columns(spec: Spec) -> set[str]:
    """Return the columns that the spec describes as covariates, which are not inferred clusters."""
    blocks = spec.prior.blocks + [
        b for each in (spec.grid.blocks if spec.grid else []) for b in each
    ]
    return {
        *(name for names in (*spec.sets, *blocks) for name in names),
        *spec.involving,
        *filter(None, [spec.treatment]),
        *spec.cut_points,
        *spec.levels,
        *(name for name, kind in spec.types.items() if kind != "identifier"),
    }


def list_reserved_columns(spec: Spec) -> set[str | None]:
    """Return the columns with a role that excludes them from the inference of `VALUE_FIELDS`."""
    return {
        spec.response,
        *(spec.covariates or []),
        *spec.adjust_for,
        *get_cluster_columns(spec),
        *get_value_columns(spec).values(),
        *list_searched_columns(spec.model_copy(update={"types": {}, "levels": {}})),
    }
