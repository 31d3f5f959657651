"""Which tests may be skipped in CI: those that lack something no package can supply."""

ALLOWED_PREFIXES = ("needs hardware", "needs the CUDA toolkit", "needs the trained sample", "slow")


def is_allowed_in_ci(reason: str) -> bool:
    return reason.startswith(ALLOWED_PREFIXES)
