from cmarkov._typing import FloatArray

def short_lattices(
    startprob: FloatArray,
    transmat: FloatArray,
    endprob: FloatArray | None,
    log_emissions: FloatArray,
    filtered: bool,
) -> tuple[float, FloatArray, FloatArray, FloatArray, FloatArray, FloatArray | None] | None: ...
def scale_lattices(
    log_emissions: FloatArray, log_beta: FloatArray, running: FloatArray
) -> tuple[FloatArray, FloatArray]: ...
