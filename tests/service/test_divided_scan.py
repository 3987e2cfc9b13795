import pytest

from benchmarks.genome_service import (
    SPEC,
    kill_busy_worker,
    list_attempts,
    list_found_facets,
    simulate_genome,
    submit_divided_run,
)
from raid_engine import analyze, read_table
from tests.support.calls import drop_timings, read_json, wait_for_result
from tests.support.stack import Redis, Stack


@pytest.mark.usefixtures("compiled_kernels")
def test_killed_worker_costs_one_piece_and_the_result_equals_the_undivided_one(tmp_path, postgres):
    genome = simulate_genome(person_count=800, snp_count=5000, effect_size=0.45)
    spec = SPEC | {"method": "discover", "sampler": {"chains": 1, "burn_in": 20, "draws": 20}}
    expected = analyze(read_table(genome.archive), spec).model_dump(mode="json")
    with (
        Redis(tmp_path) as broker,
        Stack(tmp_path, 2, postgres, broker, lease_seconds=4, concurrency=1, threads=1) as stack,
        stack.create_client() as http,
    ):
        dataset = read_json(http.post("/v1/datasets", content=genome.archive), 201)["id"]
        run = submit_divided_run(stack, dataset, 3, spec)
        lost_index, _ = list_attempts([kill_busy_worker(stack, run)], run)[-1]
        result = wait_for_result(http, run)
        assert len(read_json(http.get("/v1/runs"))["items"]) == 1
        assert http.get(f"{run}/draws").status_code == 200
        attempts = list_attempts(stack.workers, run)
    assert sorted(attempts, key=str) == sorted(
        [(0, 1), (1, 1), (2, 1), (lost_index, 2), (None, 1)], key=str
    )
    assert drop_timings(result) == drop_timings(expected)
    assert list_found_facets(genome, result) == ["mean", "spread"]
