"""The `wsi` command: options in, one library call, results out."""
