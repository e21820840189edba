"""The main figures as an SVG of bar charts, each with its own scale that starts at zero."""

from collections.abc import Iterator
from xml.sax.saxutils import escape

from benchmarks.contenders import PEERS
from benchmarks.report import TARGETS, Medians, Target, figure

_WIDTH, _NAMES, _LONGEST_BAR, _ROW, _MARGIN = 480, 170, 230, 22, 20
_OWN_COLOUR, _PEER_COLOUR = "#1a66c2", "#a3abb5"


def svg(found: Medians) -> str:
    panels = [(target, bars) for target in TARGETS if not target.peer and (bars := target.figures(found))]
    panel_height = _ROW * (max(len(bars) for _, bars in panels) + 2)
    width, height = 2 * _WIDTH + _MARGIN, (len(panels) + 1) // 2 * panel_height + _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        "<title>Surecall and its peers</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, panel in enumerate(panels):
        row, column = divmod(place, 2)
        corner = f"{_MARGIN + column * _WIDTH} {_MARGIN + row * panel_height}"
        lines += [f'<g transform="translate({corner})">', *_panel(*panel), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(target: Target, bars: dict[str, float]) -> Iterator[str]:
    better = "more" if target.is_more_better else "less"
    yield f'<text y="12"><tspan font-weight="bold">{escape(target.label)}</tspan> ({better} is better)</text>'
    for row, (who, value) in enumerate(bars.items(), start=1):
        top, length = row * _ROW, _LONGEST_BAR * value / max(bars.values())
        colour = _PEER_COLOUR if who in PEERS else _OWN_COLOUR
        yield f'<text y="{top + 13}">{escape(who)}</text>'
        yield f'<rect x="{_NAMES}" y="{top}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield f'<text x="{_NAMES + length + 6:.1f}" y="{top + 13}">{figure(value)}</text>'
