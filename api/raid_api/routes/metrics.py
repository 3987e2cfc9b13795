"""/metrics. Values come from the database, so every API process reports the same totals."""

from collections.abc import Iterator
from itertools import accumulate

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from raid_api.service import ServiceDependency
from raid_store.metrics import WAIT_BUCKETS, MetricTotals, read_totals

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(service: ServiceDependency) -> Response:
    """Prometheus text. Any key may read it; it says nothing of any one owner."""
    text = generate_latest(_TotalsCollector(read_totals(service.database)))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class _TotalsCollector(Collector):
    def __init__(self, totals: MetricTotals) -> None:
        self._totals = totals

    def collect(self) -> Iterator[Metric]:
        totals = self._totals
        yield GaugeMetricFamily(
            "raid_queue_depth", "Runs waiting for a worker", totals.queued_count
        )
        yield GaugeMetricFamily("raid_running", "Runs that workers hold", totals.running_count)
        yield GaugeMetricFamily(
            "raid_queue_oldest_seconds", "Age of the oldest queued run", totals.max_wait_seconds
        )
        yield self._build_wait_histogram()
        yield self._build_stage_summary()
        ended = CounterMetricFamily("raid_runs_ended", "Runs that ended", labels=["status"])
        yield self._add_counts(ended, "ended", "succeeded", "failed", "cancelled")
        retries = CounterMetricFamily("raid_retries", "Runs queued again", labels=["reason"])
        yield self._add_counts(retries, "retry", "lost", "handed_back")

    def _build_wait_histogram(self) -> Metric:
        counters = [self._totals.get_counter("wait", str(bound)) for bound in WAIT_BUCKETS]
        counts = accumulate(event_count for event_count, _ in counters)
        return HistogramMetricFamily(
            "raid_queue_wait_seconds",
            "From submission to first start",
            buckets=list(zip(map(floatToGoString, WAIT_BUCKETS), counts, strict=True)),
            sum_value=sum(seconds for _, seconds in counters),
        )

    def _build_stage_summary(self) -> Metric:
        family = SummaryMetricFamily("raid_stage_seconds", "Wall time by stage", labels=["stage"])
        for (name, stage), counter in self._totals.counters.items():
            if name == "stage":
                family.add_metric([stage], *counter)
        return family

    def _add_counts(self, family: CounterMetricFamily, name: str, *labels: str) -> Metric:
        for label in labels:
            family.add_metric([label], self._totals.get_counter(name, label)[0])
        return family
