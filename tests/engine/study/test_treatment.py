import numpy as np
import pandas as pd
import pytest

from raid_engine import InputError, Table
from raid_engine.methods.dispatch import prepare_study


def prepare_trial(arms, **fields):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "age", "weight"])
    frame["arm"] = rng.permutation(np.resize(np.array(arms), 120))
    return prepare_study(Table.from_frame(frame), {"response": "y", "treatment": "arm"} | fields)


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        (["Drug", "Placebo"], "Placebo"),
        (["1_indomethacin", "2_placebo"], "2_placebo"),
        (["drug + placebo", "placebo", "drug"], "placebo"),
        (["intensive", "usual care"], "usual care"),
        (["alpha", "ctrl", "beta"], "ctrl"),
        (["B", "A"], "A"),
        ([1, 0], "0"),
        ([20, 0, 2.5, 5, 10, 40, 80], "0"),
    ],
)
def test_default_control_is_filled_in_and_noted(arms, expected):
    study = prepare_trial(arms)
    assert (study.spec.control, study.spec.involving) == (expected, ["arm"])
    assert "control_inferred" in [note.code for note in study.notes]
    assert len(study.covariates[-1].levels) == len(arms)


def test_given_control_and_levels_override_the_names():
    assert prepare_trial(["drug", "placebo"], control="Drug").spec.control == "drug"
    assert prepare_trial([1, 2], control=2).spec.control == "2"
    levels = {"arm": ["drug", "placebo"]}
    assert prepare_trial(["drug", "placebo"], levels=levels).spec.control == "drug"


def test_treatment_is_added_to_covariates_and_the_filled_spec_is_stable():
    study = prepare_trial(["drug", "placebo"], covariates=["age"], involving=["age"])
    assert (study.spec.covariates, study.spec.involving) == (["age", "arm"], ["age", "arm"])
    assert prepare_trial(["drug", "placebo"], **study.spec.model_dump()).spec == study.spec
    assert {use.name: (use.type, use.role) for use in study.columns} == {
        "y": ("continuous", "response"),
        "age": ("continuous", "covariate"),
        "weight": ("continuous", "excluded"),
        "arm": ("binary", "treatment"),
    }


@pytest.mark.parametrize(
    ("arms", "fields", "code", "detail"),
    [
        (["a", "b"], {"treatment": "arms"}, "unknown_column", "treatment: no column 'arms'"),
        (["a", "b"], {"treatment": "y"}, "contradictory_spec", "`response` and `treatment`"),
        (["a", "b"], {"adjust_for": ["arm"]}, "contradictory_spec", "`adjust_for` and `treatment`"),
        (["a", "b"], {"types": {"arm": "identifier"}}, "contradictory_spec", "`treatment`"),
        (["a", "b"], {"treatment": "age"}, "too_many_arms", "120 distinct values"),
        (["a", "b"], {"control": "placebo"}, "unknown_level", "it has 'a'"),
        (["a", "b"], {"treatment": None, "control": "a"}, "invalid_spec", "needs `treatment`"),
        (["a"], {}, "too_few_arms", "fewer than 2 arms"),
    ],
)
def test_invalid_treatment_is_refused(arms, fields, code, detail):
    with pytest.raises(InputError) as raised:
        prepare_trial(arms, **fields)
    assert raised.value.code == code
    assert detail in raised.value.detail
