from cmarkov._typing import FloatArray, IntArray

class Carrier:
    def __init__(
        self,
        bounds: IntArray,
        sources: IntArray,
        log_shares: FloatArray,
        stays: FloatArray,
        rate: float,
    ) -> None: ...
    def seconds(self, wait: float) -> float: ...
    def carry(self, beliefs: FloatArray, wait: float) -> tuple[FloatArray, float] | None: ...
