"""Draws Culet's lead in every line of the table that has a peer."""

import math
from html import escape

from bench.suite.lines import Measurements

_WIDTH, _LEFT, _RIGHT = 780, 400, 730  # The bars lie between the last two.
_TOP, _ROW = 48, 18
_AHEAD, _BEHIND = "#0072b2", "#d55e00"  # Okabe and Ito's, which the colour-blind can tell apart.


def _text(x: float, y: float, content: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(content)}</text>'


def draw(measurements: Measurements) -> str:
    """Bars start at 1 on a scale of doublings, so that a lag is as long as an equal lead."""
    groups = [
        (section.title, [(line.label, lead) for line in section.lines if (lead := line.lead)])
        for section in measurements.sections.values()
    ]
    groups = [group for group in groups if group[1]]
    powers = [math.log2(lead) for _, bars in groups for _, lead in bars]
    low, high = math.floor(min([0, *powers])), math.ceil(max([1, *powers]))
    bottom = _TOP + _ROW * (len(groups) + len(powers))

    def place(lead: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(lead) - low) / (high - low), 1)

    title = "Culet's lead over the better other engine"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 10}" '
        f'width="{_WIDTH}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12" fill="#333">',
        f"<title>{title}</title>",
        f'<path d="M0 0H{_WIDTH}V{bottom + 10}H0z" fill="#fff"/>',
        _text(_LEFT, 18, title, weight="bold"),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{place(tick)} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(place(tick), _TOP - 10, f"{tick:g}×", "middle"))
    y = _TOP
    for heading, bars in groups:
        parts.append(_text(10, y + 13, heading, weight="bold"))
        for label, lead in bars:
            y += _ROW
            start, end = sorted((place(1), place(lead)))
            size = f'x="{start}" y="{y + 3}" width="{end - start:.1f}" height="12"'
            parts.append(f'<rect {size} fill="{_AHEAD if lead >= 1 else _BEHIND}"/>')
            parts += [_text(22, y + 13, label), _text(round(end + 5, 1), y + 13, f"{lead:.2f}×")]
        y += _ROW
    return "\n".join([*parts, "</svg>\n"])
