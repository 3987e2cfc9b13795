import subprocess
import sys


def test_an_empty_gram_matrix_prints_nothing():
    """A new process, since LAPACK's output is buffered until exit."""
    source = """
import numpy as np
from raid_engine.verdict.linalg import compute_inverse_cholesky
print(*(part.shape for part in compute_inverse_cholesky(np.empty((0, 0)))))
"""
    process = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("(0, 0) (0,)\n", "")
