from cmarkov._typing import Array, FloatArray, IntArray

MAX_STEPS: float
LONGEST_CARRY: float

def uniformize(
    indptr: IntArray | None,
    indices: IntArray | None,
    rates: FloatArray,
    start: FloatArray,
    times: FloatArray,
    distributions: FloatArray,
    occupancies: FloatArray | None,
) -> None: ...
def fill_diagonal(generator: FloatArray, tolerance: float) -> bool: ...
def accumulate_rates(indptr: IntArray, rates: FloatArray) -> None: ...

class Panel:
    def __init__(
        self,
        indptr: IntArray,
        indices: IntArray,
        is_exact: Array,
        n_patterns: int,
        patterns: IntArray,
        sources: IntArray,
        bounds: IntArray,
        targets: IntArray,
        waits: FloatArray,
        counts: FloatArray,
    ) -> None: ...
    def stiff_entries(
        self, rates: FloatArray, levels: int, entries: FloatArray, gradient: FloatArray
    ) -> None: ...
    def entries(
        self, rates: FloatArray, longest: float, entries: FloatArray, gradient: FloatArray
    ) -> None: ...
    def carry(
        self,
        rates: FloatArray,
        longest: float,
        starts: FloatArray,
        tolerances: FloatArray,
        vectors: FloatArray,
        gradient: FloatArray | None,
    ) -> None: ...

class Simulation:
    def __init__(
        self,
        indptr: IntArray,
        indices: IntArray,
        cumulative: FloatArray,
        starts: IntArray,
        duration: float,
    ) -> None: ...
    @property
    def finished(self) -> bool: ...
    def run(
        self,
        exponentials: FloatArray,
        uniforms: FloatArray,
        paths: IntArray,
        times: FloatArray,
        states: IntArray,
    ) -> int: ...
