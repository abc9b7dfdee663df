"""From a model's probabilities to one raster, and from that to pictures, regions and figures."""
