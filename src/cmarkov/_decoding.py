"""Turns a file's bytes into text, in the encoding that the user named."""

import codecs


def new_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # unlike a look-up, this refuses codecs such as zlib
    except LookupError:
        raise ValueError(f"there is no text encoding called {encoding!r}") from None
    return codecs.getincrementaldecoder(encoding)()


def text_before(error: UnicodeError, encoding: str) -> str:
    """What a failed call of the decoder had read, which tells the line of the fault."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return error.object[: error.start].decode(encoding, "ignore")
