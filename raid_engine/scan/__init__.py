"""What the scans of all pairs share: tiles, pieces, and cell counts of columns with few levels."""
