"""The benchmark of scripts/check_gpu: what needs more than a shell."""
