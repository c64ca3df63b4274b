"""Pictures of models and their results. They need Matplotlib: ``pip install matplotlib``."""

from cmarkov.plot.chain import plot_distribution as plot_distribution
from cmarkov.plot.chain import plot_stationary as plot_stationary
from cmarkov.plot.chain import plot_transitions as plot_transitions
from cmarkov.plot.ctmc import plot_remaining_life as plot_remaining_life
from cmarkov.plot.ctmc import plot_stages as plot_stages
from cmarkov.plot.ctmc import plot_survival as plot_survival
from cmarkov.plot.ctmc import plot_transient as plot_transient
from cmarkov.plot.hmm import plot_convergence as plot_convergence
from cmarkov.plot.hmm import plot_diagnostics as plot_diagnostics
from cmarkov.plot.hmm import plot_posteriors as plot_posteriors
from cmarkov.plot.hmm import plot_states as plot_states
