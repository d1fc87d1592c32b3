"""Times the operators beside what a user would run instead. Start with ``python -m benchmarks --help``."""
