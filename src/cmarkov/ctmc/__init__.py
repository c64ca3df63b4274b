"""Continuous-time Markov chains, observed and hidden."""
