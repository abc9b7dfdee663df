"""The verbs of the `wsi` command, as functions."""
