"""Has functions for other compiled modules only."""
