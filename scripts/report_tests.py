"""Prints the totals of JUnit reports; fails if one is missing, empty or holds a failure.

With CULET_CI=1, a GoogleTest skip that CI could have avoided counts as a failure too.
"""

import argparse
import os
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from scripts.skips import is_allowed_in_ci


def outcome(case: ElementTree.Element, judge_skips: bool) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    skip = case.find("skipped")
    if skip is None:
        return "passed"
    if not judge_skips:
        return "skipped"
    # CTest keeps the reason in the output; GoogleTest itself, after the line number in the message.
    found = re.search(r": Skipped\n(.*)", case.findtext("system-out", ""))
    reason = found[1] if found else skip.get("message", "").split("\n", 1)[-1]
    if is_allowed_in_ci(reason):
        return "skipped"
    print(f"{case.get('name')}: CI must supply what this test lacks: {reason}")
    return "failed"


def report(path: Path) -> bool:
    title = f"{path.stem} in {path.parent.name}/"
    if not path.exists():
        print(f"{title}: did not finish")
        return False
    # tests/skip_policy.py has judged pytest's already.
    judge_skips = os.environ.get("CULET_CI") == "1" and path.stem != "pytest"
    cases = ElementTree.parse(path).iter("testcase")
    counts = Counter(outcome(case, judge_skips) for case in cases)
    totals = ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped"))
    print(f"{title}: {totals}")
    return counts["passed"] > 0 and counts["failed"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    results = [report(path) for path in parser.parse_args().reports]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
