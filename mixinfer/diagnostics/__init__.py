"""Checks of a fitted model: does it describe the data, and what do its nuisance parameters do?"""

from mixinfer.diagnostics.checking import check
from mixinfer.diagnostics.result import Check

__all__ = ["Check", "check"]
