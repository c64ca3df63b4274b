"""Says what is wrong with a fitted hidden Markov model, and what to do about it."""

from cmarkov.diagnostics.advice import Advice
from cmarkov.diagnostics.diagnose import diagnose_hmm
from cmarkov.diagnostics.report import Report

__all__ = ["Advice", "Report", "diagnose_hmm"]
