"""Labelled data: what it consists of, how it is split, and the windows that it yields."""
