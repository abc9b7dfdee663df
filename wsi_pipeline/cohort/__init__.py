"""Many slides at once: what the inputs are, and where their outputs go."""
