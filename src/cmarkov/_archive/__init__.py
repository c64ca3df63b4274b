"""The model file: a zip of a JSON manifest and raw arrays. See docs/file-format.md."""

from cmarkov._archive.container import FORMAT_VERSION, read_model, write_model

__all__ = ["FORMAT_VERSION", "read_model", "write_model"]
