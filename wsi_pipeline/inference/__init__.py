"""One engine that feeds windows from reader processes to the networks."""
