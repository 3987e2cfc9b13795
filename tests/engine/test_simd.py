import numba
import numpy as np
from scipy.special import log_ndtr

from raid_engine.compute import simd
from raid_engine.partition import censoring


@numba.njit
def apply_log_and_exp(positive, powers):
    for index in range(len(positive) // simd.WIDTH):
        simd.store(positive, index, simd.log(simd.load(positive, index)))
        simd.store(powers, index, simd.exp(simd.load(powers, index)))


def test_log_and_exp_agree_with_numpy():
    near_one = 1 + np.linspace(-1e-3, 1e-3, 4000)
    positive = np.append(np.geomspace(1e-37, 1e37, 4000), near_one).astype(np.float32)
    powers = np.append(np.linspace(-80, 70, 7998), [-89, -np.inf]).astype(np.float32)
    logs, exps = positive.copy(), powers.copy()
    apply_log_and_exp(logs, exps)
    np.testing.assert_allclose(logs, np.log(positive.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(exps[:-2], np.exp(powers[:-2].astype(float)), rtol=1e-5)
    assert not exps[-2:].any()


@numba.njit
def apply_log_tails(values):
    for index in range(len(values) // simd.WIDTH):
        simd.store(values, index, censoring.compute_log_tails(simd.load(values, index)))


def test_log_tails_agree_with_scipy():
    z = np.sinh(np.linspace(-18, 18, 8000)).astype(np.float32)
    actual = z.copy()
    apply_log_tails(actual)
    np.testing.assert_allclose(actual, log_ndtr(-z.astype(float)), rtol=1e-6, atol=1e-5)
