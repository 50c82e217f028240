"""Draws a comparison as SVG: a panel of bars for each workload, each on a linear scale of its own."""
import html

COLUMNS, PANEL_WIDTH, LONGEST_BAR, ROW = 3, 300, 150, 18


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{html.escape(words)}</text>'


def draw(figures, title):
    """`figures` maps (workload, program) to a number. A workload with no peer is left out."""
    panels = {}
    for (workload, name), figure in figures.items():
        panels.setdefault(workload, []).append((figure, name))
    panels = {workload: sorted(bars) for workload, bars in panels.items() if len(bars) > 1}
    panel_height = ROW * (2 + max(map(len, panels.values()), default=0))
    parts = [text(10, 20, title)]
    for place, (workload, bars) in enumerate(panels.items()):
        x, y = 10 + place % COLUMNS * PANEL_WIDTH, 50 + place // COLUMNS * panel_height
        parts.append(text(x, y, workload, 'font-weight="bold"'))
        for figure, name in bars:
            y += ROW
            length = max(1, LONGEST_BAR * figure / bars[-1][0])
            colour = "#2e7d32" if name == "coppice" else "#a8b0b8"
            parts += [text(x, y, name), text(x + 80 + length, y, f"{figure:,.0f}"),
                      f'<rect x="{x + 75}" y="{y - 11}" width="{length:.1f}" height="13" fill="{colour}"/>']
    height = 30 + -(-len(panels) // COLUMNS) * panel_height
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * PANEL_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
