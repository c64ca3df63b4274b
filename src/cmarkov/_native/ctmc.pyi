from cmarkov._typing import Array, FloatArray, IntArray

MAX_STEPS: float
MAX_EXIT_RATE: float
LONGEST_CARRY: float

class Stepper:
    is_current: bool
    def __init__(
        self, n: int, indptr: IntArray | None, indices: IntArray | None, rates: FloatArray
    ) -> None: ...
    def follow(
        self,
        start: FloatArray,
        times: FloatArray,
        distributions: FloatArray,
        occupancies: FloatArray | None,
    ) -> None: ...
    def follow_once(
        self, start: object, time: float, integrate: bool, tolerance: float
    ) -> FloatArray | None: ...

def fill_diagonal(generator: FloatArray, tolerance: float) -> bool: ...
def sparse_generator(
    indptr: Array, indices: Array, data: FloatArray, tolerance: float
) -> tuple[FloatArray, Array, Array] | None: ...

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
