"""Times every operation against a plain copy of the same bytes: `python -m benchmarks --help`."""
