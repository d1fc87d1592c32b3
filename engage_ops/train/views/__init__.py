"""The two views of a step."""
