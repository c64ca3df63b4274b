"""Size limits, checked before anything is allocated."""

import math

MAX_RESULT_ENTRIES = 1 << 30


def check_result_size(shape: tuple[int, ...], what: str) -> None:
    """Refuse an array of more than 8 GiB."""
    if math.prod(shape) > MAX_RESULT_ENTRIES:
        size = " × ".join(f"{extent:,}" for extent in shape)
        raise ValueError(f"{what} would have {size} entries; the limit is {MAX_RESULT_ENTRIES:,}")
