"""A workspace's contents in other tools' formats."""
