"""From a slide to windows on its normalised tissue: the survey, the grid and the zarr store."""
