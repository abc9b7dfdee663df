"""The networks, their cards and checkpoints, and the bundled weights."""
