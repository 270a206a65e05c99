"""The two ways that a run's metrics reach Prometheus."""

from tenantbleed.report.metrics_endpoint import MetricsEndpoint
from tenantbleed.report.metrics_push import Pushgateway

__all__ = ["MetricsEndpoint", "Pushgateway"]
