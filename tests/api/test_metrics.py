from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import (
    LONG_RUNNING_SPEC,
    submit_run,
    upload_dataset,
    wait_for_result,
    wait_for_sampling,
)
from tests.support.stack import wait_until


def scrape_metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_reflect_queue_state(http):
    dataset, initial = upload_dataset(http), scrape_metrics(http)

    def get_increase(*sample):
        return scrape_metrics(http)[sample] - initial.get(sample, 0)

    wait_for_result(http, submit_run(http, dataset))
    for run in [submit_run(http, dataset, LONG_RUNNING_SPEC) for _ in range(3)][:2]:
        wait_for_sampling(http, run)

    wait_until(lambda: get_increase("raid_runs_ended_total", "succeeded") == 1)
    assert (get_increase("raid_queue_depth"), get_increase("raid_running")) == (1, 2)
    assert get_increase("raid_queue_oldest_seconds") > 0
    assert get_increase("raid_queue_wait_seconds_count") == 3
    assert get_increase("raid_stage_seconds_count", "sampler") == 1
    assert get_increase("raid_stage_seconds_sum", "sampler") > 0
