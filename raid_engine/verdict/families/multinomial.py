"""Logistic and multinomial logistic regression."""

import itertools
from functools import partial

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import (
    ComponentFit,
    ContrastModel,
    ContrastRequest,
    Designs,
    Family,
    NullFit,
)
from raid_engine.verdict.families.newton import (
    MIN_WORKING_WEIGHT,
    LikelihoodPoint,
    build_ridge_penalty,
    maximize_likelihood,
)
from raid_engine.verdict.linalg import (
    combine_columns,
    compute_cross_product,
    compute_gram,
    compute_inverse_cholesky,
)


class MultinomialFamily(Family):
    scale_phrase = "as odds"

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        return {"mean": fit_multinomial(designs["mean"], data, self.settings.logit_ridge)}

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        """Compare the two classes whose log odds show the contrast best."""
        response = request.response
        first, second = _select_classes(request)
        outcome = f"{response.name} being {response.levels[second]}"
        outcome += f" rather than {response.levels[first]}" * (len(response.levels) > 2)
        return ContrastModel(
            "odds_ratio",
            f"the odds of {outcome}",
            partial(fit_multinomial, ridge=self.settings.logit_ridge),
            request.data.replace_response(1.0 * (response.values == second)),
            outcome,
            is_used=(response.values == first) | (response.values == second),
        )


def pool_rare_classes(data: Observations, max_classes: int) -> Observations:
    """Keep the most frequent classes, and pool the others as -1."""
    counts = np.bincount(data.y.astype(np.intp), data.frequency_weight)
    if np.count_nonzero(counts) <= max_classes:
        return data
    most_frequent = np.argsort(-counts, kind="stable")[: max_classes - 1]
    return data.replace_response(np.where(np.isin(data.y, most_frequent), data.y, -1))


def fit_multinomial(design: Floats, data: Observations, ridge: float) -> ComponentFit:
    """Fit log P(y = k) / P(y = 0) = X b_k for k = 1 to K."""
    classes, codes = np.unique(data.y, return_inverse=True)
    logit_count, column_count = len(classes) - 1, len(design)
    indicators = codes == np.arange(1, logit_count + 1)[:, None]
    apply_weight = data.apply_weight

    def evaluate_likelihood(theta: Floats) -> LikelihoodPoint:
        eta = combine_columns(theta.reshape(logit_count, column_count), design).astype(np.float64)
        shift = np.maximum(eta.max(axis=0), 0)
        odds = np.exp(eta - shift)
        total = np.exp(-shift) + odds.sum(axis=0)
        p = odds / total

        def compute_information() -> Floats:
            blocks = np.empty((logit_count, column_count, logit_count, column_count))
            for j, k in itertools.combinations_with_replacement(range(logit_count), 2):
                block = compute_gram(design, apply_weight(p[j] * (1 - p[j] if j == k else p[k])))
                blocks[j, :, k] = blocks[k, :, j] = block if j == k else -block
            return blocks.reshape(len(theta), -1)

        def build_fit() -> ComponentFit:
            # Each row's covariance is taken as a multiple of their sum; the sandwich is exact.
            baseline = np.exp(-shift) / total
            weights = np.maximum(
                (1 - np.square(p).sum(axis=0) - baseline**2) / 2, MIN_WORKING_WEIGHT
            )
            covariance = (
                np.diag(apply_weight(p).sum(axis=1)) - apply_weight(p) @ p.T
            ) / apply_weight(weights).sum()
            inverse, _ = compute_inverse_cholesky(covariance)
            return ComponentFit(
                inverse @ (indicators - p), weights, inverse @ covariance @ eta, 1.0
            )

        return LikelihoodPoint(
            apply_weight(eta * indicators).sum() - apply_weight(shift + np.log(total)).sum(),
            lambda: compute_cross_product(apply_weight(indicators - p), design).ravel(),
            compute_information,
            build_fit,
        )

    # The penalty is on the logits' deviations from their mean, so the baseline has no effect.
    penalty = np.kron(
        2 * (np.eye(logit_count) - 1 / (logit_count + 1)), build_ridge_penalty(design, ridge)
    )
    class_sizes = np.bincount(codes, data.weight)
    start = np.zeros((logit_count, column_count))
    start[:, 0] = np.log(class_sizes[1:] / class_sizes[0])
    return maximize_likelihood(evaluate_likelihood, start.ravel(), penalty)[1]


def _select_classes(request: ContrastRequest) -> tuple[int, int]:
    """Return the two classes whose contrast of log odds has the largest z^2."""
    is_inside = request.cells < len(request.signs)
    codes: Ints = request.response.codes[is_inside]
    counts = np.full((max(2, int(codes.max()) + 1), len(request.signs)), 0.5)
    weights = request.data.apply_weight(np.ones(len(is_inside)))
    np.add.at(counts, (codes, request.cells[is_inside]), weights[is_inside])
    contrasts, variances = np.log(counts) @ request.signs, (1 / counts).sum(axis=1)
    statistics = np.square(contrasts[:, None] - contrasts) / (variances[:, None] + variances)
    first, second = np.triu_indices(len(counts), 1)
    best = statistics[first, second].argmax()
    return int(first[best]), int(second[best])
