"""Pictures of models and their results. They need Matplotlib: ``pip install cmarkov[plot]``."""

from cmarkov.plot.chain import plot_distribution as plot_distribution
from cmarkov.plot.chain import plot_stationary as plot_stationary
from cmarkov.plot.chain import plot_transitions as plot_transitions
