"""Running `screen`, and reading its verdicts."""

from raid_engine import Result, analyze


def run_screen(data, threads=None, **spec):
    result = analyze(data, {"response": "y", "method": "screen"} | spec, threads=threads)
    assert Result.model_validate_json(result.model_dump_json()) == result
    return result


def get_verdicts(result):
    return {frozenset(row.variables): row.verdict for row in result.interactions}


def list_interactions(result):
    return [row.variables for row in result.interactions if row.verdict == "interaction"]


def find_row(result, *names):
    (row,) = (row for row in result.interactions if set(row.variables) == set(names))
    return row
