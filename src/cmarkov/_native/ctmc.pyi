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
def transition_matrices(
    generators: FloatArray, bounds: IntArray, times: FloatArray, matrices: FloatArray
) -> None: ...
def transition_gradient(
    generators: FloatArray,
    bounds: IntArray,
    times: FloatArray,
    weights: FloatArray,
    gradients: FloatArray,
) -> None: ...
def transition_matrix(generator: FloatArray, time: float, matrix: FloatArray) -> None: ...
def log_transition_matrix(
    generator: FloatArray, time: float, log_weights: FloatArray | None, out: FloatArray
) -> None: ...
def transient(
    generator: FloatArray, start: FloatArray, time: float, tolerance: float, out: FloatArray
) -> bool: ...
def fill_diagonal(generator: FloatArray, tolerance: float) -> bool: ...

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
        rates: FloatArray,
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
