"""Python tools: test checkpoints and reference outputs."""
