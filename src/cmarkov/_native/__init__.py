"""Typed-memoryview wrappers over the C in csrc."""
