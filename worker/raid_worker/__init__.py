"""The Celery task that claims a run, analyses it and records the outcome."""
