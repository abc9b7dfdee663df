"""From window probabilities to one raster, and from that to pictures."""
