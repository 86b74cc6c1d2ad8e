"""The stored form of a panel's tickers."""

from ocsvm_cli.markets.panel import Panel, PooledFit
from ocsvm_cli.model.model import FittedModel
from ocsvm_cli.storage.schema.history import LookbackRecord
from ocsvm_cli.storage.schema.model import DistributionRecord, ModelRecord
from ocsvm_cli.storage.schema.record import FloatMatrix, Record


class PooledFitRecord(Record):
    day_number: int
    model: ModelRecord
    reference: DistributionRecord


class PanelRecord(Record):
    prices: LookbackRecord
    dropped_count: int
    fit: PooledFitRecord
    peaks: FloatMatrix
    accepted_times: dict[str, int]

    def build_panel(self) -> Panel[FittedModel]:
        reference = self.fit.reference.build()
        fit = PooledFit(self.fit.day_number, self.fit.model.build_model(1), reference)
        prices = self.prices.build_buffer()
        return Panel(prices, self.dropped_count, fit, self.peaks, self.accepted_times)
