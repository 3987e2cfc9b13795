"""Every check of a spec against a table, and what a study holds."""

import io

import numpy as np
import pandas as pd
import pytest

from raid_engine import InputError, Table, read_table
from raid_engine.spec import parse_spec
from raid_engine.study import build_study
from tests.engine.table.simulated import simulate_cohort

FRAME = simulate_cohort().assign(
    patient_id=[f"P{index // 2}" for index in range(40)],
    seen=["2024-01-01", "2024-02-01"] * 20,
    site="Oslo",
    grade=[1, 2, 3, 10] * 10,
    late=[np.nan] * 20 + [1.5, 2.5, 4.0, 8.0] * 5,
    phase=["a"] * 10 + ["b"] * 10 + ["c"] * 20,
    colour=["grey"] * 4 + ["red", "blue", "pink"] * 12,
)
TABLE = Table.from_frame(FRAME)


def build_cohort_study(table=TABLE, **spec):
    return build_study(table, parse_spec({"response": "y"} | spec))


def get_names(variables):
    return [variable.name for variable in variables]


def get_note_codes(study):
    return [note.code for note in study.notes]


def test_covariates_default_to_every_other_usable_column():
    study = build_cohort_study(
        exclude=["cells", "late", "phase", "colour"], adjust_for=["sex"], cluster=False
    )
    assert get_names(study.covariates) == ["arm", "pain", "age", "iron µg/L", "grade"]
    assert study.spec.covariates == get_names(study.covariates) and get_names(study.adjust_for) == [
        "sex"
    ]
    assert study.y.values.tolist() == FRAME.y.tolist()
    assert study.data_hash == TABLE.data_hash
    assert "repeated_identifier" in get_note_codes(study)


def test_rows_without_a_response_are_dropped_with_their_unique_levels():
    study = build_cohort_study(response="late")
    assert study.rows.tolist() == list(range(20, 40))
    covariates = {variable.name: variable for variable in study.covariates}
    assert "phase" not in covariates
    colour = covariates["colour"]
    assert colour.levels == ("blue", "pink", "red")
    assert [colour.levels[code] for code in colour.codes] == FRAME.colour[20:].tolist()
    assert {"missing_response", "constant_covariate"} <= set(get_note_codes(study))


def test_the_spec_overrides_the_reader():
    study = build_cohort_study(
        covariates=["seen", "pain", "grade", "arm"],
        types={"pain": "nominal", "grade": "ordinal"},
        levels={"arm": ["none", "Drug B", "Drug C", "Drug A"]},
    )
    assert [(variable.kind, variable.levels) for variable in study.covariates] == [
        ("binary", ("2024-01-01", "2024-02-01")),
        ("nominal", ("mild", "moderate", "severe")),
        ("ordinal", ("1", "2", "3", "10")),
        ("ordinal", ("None", "Drug B", "Drug A")),
    ]
    arm = study.covariates[3]
    assert [arm.levels[code] for code in arm.codes] == FRAME.arm.tolist()
    assert not {"date_column", "ordered_labels"} & set(get_note_codes(study))
    assert study.data_hash != TABLE.data_hash


def test_types_include_or_exclude_a_column():
    study = build_cohort_study(types={"patient_id": "nominal", "age": "identifier"})
    assert "patient_id" in get_names(study.covariates) and "age" not in get_names(study.covariates)
    assert build_cohort_study(response="grade", levels={"grade": [10, 3, 2, 1]}).y.values[0] == 3


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"response": "late"},
        {"response": "pain", "method": "sensitivity", "adjust_for": ["site", "seen"]},
        {"response": "grade", "types": {"grade": "count", "patient_id": "nominal"}},
        {"response": None, "method": "msu", "covariates": ["site", "sex", "seen"]},
    ],
)
def test_filling_defaults_is_idempotent(spec):
    first = build_cohort_study(**spec)
    stored = parse_spec(first.spec.model_dump(mode="json"))
    rebuilt = build_study(Table.from_bytes(TABLE.to_bytes()), stored)
    assert (rebuilt.spec, rebuilt.notes, rebuilt.data_hash) == (
        first.spec,
        first.notes,
        first.data_hash,
    )
    for one, other in zip(first.covariates, rebuilt.covariates, strict=True):
        assert (one.name, one.kind, one.levels) == (other.name, other.kind, other.levels)
        np.testing.assert_array_equal(one.values, other.values)


def test_a_file_and_its_frame_give_one_study():
    text = FRAME.drop(columns="arm").to_csv(index=False, na_rep="NA")
    one = build_cohort_study(read_table(text.encode()))
    other = build_cohort_study(Table.from_frame(pd.read_csv(io.StringIO(text))))
    assert (one.spec, one.data_hash) == (other.spec, other.data_hash)
    # Only the file shows how a missing cell was spelled.
    assert [note.code for note in one.notes if note not in other.notes] == ["missing_tokens"]
    assert all(note in one.notes for note in other.notes)


def build_grid_spec(**lists):
    return {"method": "sensitivity", "grid": lists}


@pytest.mark.parametrize(
    "spec",
    [
        {"response": "Agee"},
        *({field: ["Agee"]} for field in ("covariates", "exclude", "adjust_for", "involving")),
        {"types": {"Agee": "nominal"}},
        {"levels": {"Agee": [1, 2]}},
        {"cut_points": {"Agee": [1]}},
        {"sets": [["sex", "Agee"]]},
        {"prior": {"blocks": [["cells", "Agee"]]}},
        build_grid_spec(blocks=[[], [["cells", "Agee"]]]),
    ],
)
def test_every_name_is_checked(spec):
    with pytest.raises(InputError, match="no column 'Agee'; did you mean 'age'") as raised:
        build_cohort_study(**spec)
    assert raised.value.code == "unknown_column"


@pytest.mark.parametrize(
    ("spec", "code", "expected_text"),
    [
        ({"covariates": ["y", "age", "sex"]}, "contradictory_spec", "`response` and `covariates`"),
        ({"exclude": ["sex"], "adjust_for": ["sex"]}, "contradictory_spec", "'sex'"),
        ({"covariates": ["age", "sex", "age"]}, "duplicate_name", "'age'"),
        ({"sets": [["age", "age"]]}, "duplicate_name", "'age'"),
        ({"sets": [["age", "sex"], ["sex", "age"]]}, "duplicate_name", "twice"),
        ({"sets": [["age", "sex"]], "exclude": ["sex"]}, "contradictory_spec", "`exclude`"),
        ({"sets": [["age", "y"]]}, "contradictory_spec", "the response"),
        ({"involving": ["sex"], "adjust_for": ["sex"]}, "contradictory_spec", "never searched"),
        ({"involving": ["seen"]}, "contradictory_spec", "name it in `covariates`"),
        ({"involving": ["phase"], "response": "late"}, "contradictory_spec", "constant"),
        ({"prior": {"blocks": [["age", "cells"], ["age", "late"]]}}, "duplicate_name", "'age'"),
        ({"prior": {"blocks": [["age", "sex"]]}}, "contradictory_spec", "not continuous"),
        (build_grid_spec(blocks=[[["age", "pain"]]]), "contradictory_spec", "grid.blocks"),
        (build_grid_spec(M=list(range(1, 68)), A=[1, 2, 3]), "grid_too_large", "201"),
        (build_grid_spec(M=[1, 1]), "duplicate_name", "grid.M"),
        ({"cut_points": {"pain": [1]}}, "contradictory_spec", "not continuous"),
        ({"types": {"grade": "count"}}, "contradictory_spec", "only the response"),
        ({"types": {"y": "count"}}, "not_a_count", "'y'"),
        ({"types": {"y": "identifier"}}, "contradictory_spec", "identifier"),
        ({"types": {"arm": "binary"}}, "not_binary", "'None'"),
        ({"types": {"arm": "binary"}, "exclude": ["arm"]}, "not_binary", "'arm'"),
        ({"types": {"arm": "continuous"}}, "not_a_number", "'Drug A'"),
        ({"types": {"arm": "ordinal"}}, "unordered_levels", "`levels`"),
        ({"levels": {"pain": ["mild", "severe"]}}, "incomplete_levels", "'moderate'"),
        ({"levels": {"sex": ["Male", "male", "Female"]}}, "contradictory_spec", "twice"),
        ({"levels": {"age": [1]}, "types": {"age": "continuous"}}, "contradictory_spec", "levels"),
        ({"types": {"y": "nominal"}}, "too_many_levels", "40 categories"),
        ({"response": "patient_id"}, "unusable_response", "identifier"),
        ({"response": "site"}, "constant_response", "'site'"),
        ({"covariates": ["age", "site"]}, "too_few_covariates", "only 'age'"),
        ({"covariates": []}, "too_few_covariates", "none"),
    ],
)
def test_invalid_spec_is_rejected(spec, code, expected_text):
    with pytest.raises(InputError) as raised:
        build_cohort_study(**spec)
    assert raised.value.code == code and expected_text in raised.value.detail


@pytest.mark.parametrize(
    ("change", "code", "expected_text"),
    [
        ({"y": FRAME.y.where(FRAME.index < 9)}, "too_few_rows", "9 rows with a value of 'y'"),
        ({"y": np.nan}, "too_few_rows", "0 rows"),
        ({"y": FRAME.y.mask(FRAME.index == 4, -np.inf)}, "value_out_of_range", "row 5"),
        ({"age": FRAME.age * 1e200}, "value_out_of_range", "too large"),
        ({"age": FRAME.age * 1e-200}, "value_out_of_range", "too small"),
    ],
)
def test_invalid_table_is_rejected(change, code, expected_text):
    with pytest.raises(InputError) as raised:
        build_cohort_study(Table.from_frame(FRAME.assign(**change)))
    assert raised.value.code == code and expected_text in raised.value.detail


def test_infinity_in_unused_cells_is_accepted():
    table = Table.from_frame(FRAME.assign(cells=FRAME.cells.mask(FRAME.index == 0, np.inf)))
    assert len(build_cohort_study(table, exclude=["cells"]).rows) == 40
    assert len(build_cohort_study(table, response="late").rows) == 20
