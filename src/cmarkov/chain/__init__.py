"""Discrete-time Markov chains, and the tools they share with continuous-time ones."""
