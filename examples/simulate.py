"""Writes the simulated example tables: `python examples/simulate.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

# Minimum, quartiles and maximum, from Table 2 of the RAID paper.
QUARTILES = {
    "AgeAtDiagnosis": (1.02, 3.20, 5.23, 9.68, 18.84),
    "DexClWk07": (1.99, 9.03, 14.69, 25.03, 458.07),
    "DexClWk08": (1.62, 8.09, 11.67, 16.62, 61.71),
    "CortisolBaseline": (0.25, 4.07, 5.67, 8.22, 59.41),
    "CortisolWk07": (0.11, 4.93, 7.12, 10.34, 55.16),
    "CortisolWk08": (0.005, 0.32, 0.58, 1.01, 30.27),
    "HDLBaseline": (11.30, 39.05, 48.60, 59.25, 271.00),
    "HDLWk07": (10.70, 41.92, 52.50, 67.20, 198.00),
    "HDLWk08": (1.90, 29.45, 44.00, 61.50, 238.00),
    "LDLBaseline": (13.00, 62.00, 82.00, 104.75, 195.00),
    "LDLWk07": (15.00, 57.25, 80.00, 100.38, 218.00),
    "LDLWk08": (5.00, 50.25, 68.00, 91.50, 179.00),
    "TriglyceridesBaseline": (20.00, 58.62, 87.50, 124.75, 472.00),
    "TriglyceridesWk07": (20.00, 55.02, 74.50, 132.50, 885.00),
    "TriglyceridesWk08": (15.90, 75.25, 122.50, 286.00, 1029.50),
    "AlbuminBaseline": (3.30, 4.00, 4.20, 4.40, 5.10),
    "AlbuminWk07": (2.10, 3.20, 3.90, 4.30, 4.80),
    "AlbuminWk08": (2.20, 3.10, 3.60, 4.00, 4.80),
    "BMIBaseline": (12.19, 15.68, 16.77, 19.23, 38.48),
    "AsparaginaseAntibodyAUC": (0.42, 1.07, 3.54, 24.83, 93.85),
}
# Tables 1 and 3, and section 2.
RACES = {"Asian": 3, "Black": 40, "Hispanic": 16, "Other": 10, "White": 165}
FEMALE, LOW_RISK = 133 / 234, 109 / 234
GRADES = np.array([73, 115, 27, 17, 2])
PATIENTS, INCOMPLETE = 400, 166

# Not from the paper: how the treatment arm, which follows the risk group, moves a normal score.
HIGH_RISK_SHIFT = {
    "AgeAtDiagnosis": 0.9,
    "DexClWk07": -0.8,
    "AlbuminWk07": -1.4,
    "AlbuminWk08": -1.2,
    "TriglyceridesWk07": 0.8,
    "TriglyceridesWk08": 1.0,
    "AsparaginaseAntibodyAUC": -1.2,
}


def simulate_cohort(rng: np.random.Generator) -> pd.DataFrame:
    """400 simulated patients, 166 with missing cells, with the margins of the paper's study.

    Two interactions are planted in the grade: DexClWk07 x AlbuminWk07, and DexClWk08 x HDLWk08.
    """
    low_risk = rng.random(PATIENTS) < LOW_RISK
    levels: dict[str, np.ndarray] = {}
    scores = {}
    for name in QUARTILES:
        # A patient's repeated measurements of one substance correlate at about 0.5.
        substance = name.removesuffix("Baseline").split("Wk")[0]
        level = levels.setdefault(substance, rng.normal(size=PATIENTS))
        score = (level + rng.normal(size=PATIENTS)) / np.sqrt(2)
        score += HIGH_RISK_SHIFT.get(name, 0) * ~low_risk
        scores[name] = norm.ppf(rankdata(score) / (PATIENTS + 1))
    knots = norm.ppf([1 / (PATIENTS + 1), 0.25, 0.5, 0.75, PATIENTS / (PATIENTS + 1)])
    table = pd.DataFrame(
        {n: np.exp(np.interp(scores[n], knots, np.log(q))).round(2) for n, q in QUARTILES.items()}
    )
    severity = (
        3.0 * ((scores["DexClWk07"] < 0) & (scores["AlbuminWk07"] < 0))
        + 0.7 * scores["DexClWk08"] * scores["HDLWk08"]
        + 0.3 * scores["AgeAtDiagnosis"]
        + 0.7 * rng.normal(size=PATIENTS)
    )
    cuts = np.quantile(severity, GRADES.cumsum()[:-1] / GRADES.sum())
    visits = [[name for name in QUARTILES if name.endswith(week)] for week in ("Wk07", "Wk08")]
    panels = [[n for n in visit if n.startswith(("HDL", "LDL", "Tri"))] for visit in visits]
    panels += [["CortisolWk07"], ["CortisolWk08"], ["DexClWk08"], ["AsparaginaseAntibodyAUC"]]
    for patient in rng.choice(PATIENTS, INCOMPLETE, replace=False):
        table.loc[patient, panels[rng.integers(len(panels))]] = np.nan
    return table.assign(
        Gender=np.where(rng.random(PATIENTS) < FEMALE, "Female", "Male"),
        Race=rng.choice(list(RACES), PATIENTS, p=np.array(list(RACES.values())) / 234),
        LowRisk=np.where(low_risk, "yes", "no"),
        Grade=np.digitize(severity, cuts),
    )


def simulate_trial(rng: np.random.Generator, row_count: int = 500) -> pd.DataFrame:
    """A simulated trial. The drug helps only carriers, and dose x age acts on the spread."""
    drug, carrier = rng.random((2, row_count)) < 0.5
    dose, age = rng.uniform(10, 50, row_count).round(1), rng.uniform(20, 80, row_count).round()
    weight = rng.normal(75, 12, row_count).round(1)
    spread = 3 * np.exp(0.9 * (dose - 30) / 20 * (age - 50) / 30)
    change = -9 * (drug & carrier) + 0.08 * (weight - 75) + spread * rng.normal(size=row_count)
    return pd.DataFrame(
        {
            "treatment": np.where(drug, "drug", "placebo"),
            "genotype": np.where(carrier, "carrier", "non-carrier"),
            "dose": dose,
            "age": age.astype(int),
            "weight": weight,
            "site": rng.choice(["north", "south", "west"], row_count),
            "response": change.round(2),
        }
    )


def simulate_survival_trial(rng: np.random.Generator, row_count: int = 800) -> pd.DataFrame:
    """A simulated cancer trial, with staggered entry over three years and one more of follow-up.

    The drug's hazard ratio is 1 at a biomarker of 20, and 0.83 times that for each 10 more. Stage
    and age are prognostic, and modify nothing.
    """
    is_drug, is_advanced, is_female = rng.random((3, row_count)) < [[0.5], [0.4], [0.5]]
    biomarker, age = rng.uniform(0, 100, row_count).round(), rng.normal(62, 9, row_count).round()
    log_hazard = np.log(0.83) * is_drug * (biomarker - 20) / 10
    log_hazard += 0.7 * is_advanced + 0.02 * (age - 62)
    months = 26 * (rng.exponential(size=row_count) / np.exp(log_hazard)) ** (1 / 1.2)
    follow_up = np.minimum(rng.uniform(12, 48, row_count), rng.exponential(200, row_count))
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:03}" for number in range(1, row_count + 1)],
            "arm": np.where(is_drug, "drug", "placebo"),
            "age": age.astype(int),
            "sex": np.where(is_female, "female", "male"),
            "stage": np.where(is_advanced, "IV", "III"),
            "region": rng.choice(["Asia", "Europe", "Americas"], row_count, p=[0.2, 0.45, 0.35]),
            "biomarker": biomarker.astype(int),
            "survival_months": np.ceil(10 * np.minimum(months, follow_up)) / 10,
            "death": (months <= follow_up).astype(int),
        }
    )


SIMULATORS = {
    "trial": simulate_trial,
    "survival_trial": simulate_survival_trial,
    "cohort": simulate_cohort,
}

if __name__ == "__main__":
    for name, simulate in SIMULATORS.items():
        path = Path(__file__).with_name(f"{name}.csv")
        simulate(np.random.default_rng(0)).to_csv(path, index=False)
