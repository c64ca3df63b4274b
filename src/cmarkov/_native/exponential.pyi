from cmarkov._typing import FloatArray, IntArray

def exponentials(
    generator: FloatArray, times: FloatArray, matrices: FloatArray, n_jobs: int | None
) -> None: ...
def follow(
    generator: FloatArray,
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
def follow_once(
    generator: FloatArray, start: object, time: float, integrate: bool, tolerance: float
) -> FloatArray | None: ...
