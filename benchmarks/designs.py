"""`screen` on all pairs of 1,000 x 20 tables, beside a loop over R's `lmer` and `coxph`.

python -m benchmarks.designs
"""

import numpy as np

from benchmarks.peers import time_pair_loop
from benchmarks.power import simulate_hazard_pair, simulate_treatment_by_time
from benchmarks.screen import measure_cpu_seconds
from benchmarks.tables import print_header, print_row
from raid_engine import analyze

SPEC = {"response": "y", "method": "screen", "max_order": 2}
CASES = {
    "100 clusters": (
        lambda rng: simulate_treatment_by_time(rng, 100, 10, 20),
        ("lme4", "lmer", "y", ', "(1 | subject_id)"'),
    ),
    "censored": (
        lambda rng: simulate_hazard_pair(rng, 1000, 20),
        ("survival", "coxph", "Surv(y, status)"),
    ),
}


def main():
    print_header("Design", "`screen`, CPU s", "Peer", "Its CPU s", "Ratio")
    for name, (simulate, peer) in CASES.items():
        frames = [simulate(np.random.default_rng(seed)) for seed in range(5)]
        seconds = measure_cpu_seconds(lambda frame: analyze(frame, SPEC, threads=1), frames)
        peer_seconds = time_pair_loop(frames[0], *peer)
        cells = (
            [f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x"] if peer_seconds else ["", ""]
        )
        print_row(name, f"{seconds:.2f}", f"`{peer[1]}`", *cells)


if __name__ == "__main__":
    main()
