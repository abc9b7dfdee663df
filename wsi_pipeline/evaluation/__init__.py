"""How good a model is: patch metrics, their plots, and Camelyon16's lesion FROC."""
