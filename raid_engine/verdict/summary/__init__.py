"""From test statistics to verdicts, contrasts and sentences."""
