import numpy as np
import pytest

from raid_engine.compute.runtime import Runtime
from raid_engine.rules.items import encode_items
from raid_engine.rules.subgroups import describe_subgroups
from raid_engine.spec import Rules
from raid_engine.study.binning import bin_variable
from raid_engine.study.observations import Observations
from tests.support.variables import make_categorical, make_numeric


def test_a_subgroup_is_described_in_the_users_names_and_units():
    dose = make_numeric("dose (mg)", np.arange(1, 41) * 10)
    arm = make_categorical("arm", [0] * 18 + [1] * 22)
    site = make_categorical("site", [0] * 15 + [1] * 25)
    items = encode_items([bin_variable(variable, 2) for variable in (dose, arm, site)])
    labels = np.repeat([0, 1, 2], [20, 17, 3])
    y = make_numeric("y", range(40))
    low, high, few = describe_subgroups(
        labels, items, y, Observations(y.values), Rules(), Runtime()
    )
    assert (low.size, low.response.mean, few.size, few.rules) == (20, 9.5, 3, [])
    assert low.traits == ["dose (mg) <= 205", "arm = c0", "site = c0"]
    assert "dose (mg) > 205" in high.traits
    rule = next(
        r for r in low.rules if (r.antecedent, r.consequent) == (["site = c0"], ["arm = c0"])
    )
    assert (rule.support, rule.confidence, rule.lift) == pytest.approx((15 / 20, 1, 20 / 18))
    assert {len(r.antecedent + r.consequent) for r in low.rules} == {2, 3}
