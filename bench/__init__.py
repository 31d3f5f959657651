"""Benchmarks of Culet against other engines and against the limits of the machine."""
