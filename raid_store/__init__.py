"""Settings, tables, datasets and every run transition."""
