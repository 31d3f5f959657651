"""Prints case_tables.h from Python's own Unicode data. Pipe the output through clang-format."""

import sys
import unicodedata
from collections.abc import Callable


def case_tables(name: str, convert: Callable[[str], str]) -> str:
    runs: list[list[int]] = []
    expansions = []
    for code in range(sys.maxunicode + 1):
        converted = convert(chr(code))
        if len(converted) > 1:
            escaped = "".join(f"\\u{ord(character):04X}" for character in converted)
            expansions.append(f'{{0x{code:X}, u"{escaped}"}}')
        elif offset := ord(converted) - code:
            first, last, step, run_offset = runs[-1] if runs else (0, 0, 0, 0)
            if offset == run_offset and code - last in ((1, 2) if first == last else (step,)):
                runs[-1] = [first, code, code - last, offset]
            else:
                runs.append([code, code, 1, offset])
    rows = (f"{{0x{first:X}, 0x{last:X}, {step}, {offset}}}" for first, last, step, offset in runs)
    return (
        f"inline constexpr CaseRun k{name}Runs[] = {{{', '.join(rows)}}};\n\n"
        f"inline constexpr CaseExpansion k{name}Expansions[] = {{{', '.join(expansions)}}};\n"
    )


if __name__ == "__main__":
    print(f"""\
// Case mappings of Unicode {unicodedata.unidata_version}, written by make_case_tables.py.
#pragma once

#include <cstdint>
#include <string_view>

namespace culet {{

// Every `step`-th character from `first` to `last` maps to itself plus `offset`.
struct CaseRun {{ char32_t first; char32_t last; uint32_t step; int32_t offset; }};

// A character that maps to several.
struct CaseExpansion {{ char32_t code; std::u16string_view result; }};

{case_tables("Lower", str.lower)}
{case_tables("Upper", str.upper)}
}}  // namespace culet""")
