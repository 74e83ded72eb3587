"""Benchmark rows as a Markdown table and a chart."""

from matplotlib.figure import Figure

HEADER = "| Work | Ours | Against | Ratio | Target | Detail |\n|---|--:|---|--:|---|---|"
PEERS = ("earlier release", "dlt", "the remote sensor")


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_line(row):
    target = "" if row.target is None else f"{row.target:.3g}×, {'met' if row.ratio >= row.target else '**missed**'}"
    against = f"{row.against}: {figure(row.reference)} {row.unit}"
    return (
        f"| {row.work} | {figure(row.ours)} {row.unit} | {against} | {figure(row.ratio)}× | {target} | {row.detail} |"
    )


def draw(rows, path):
    """Draw the headline comparisons with what a user would pick instead."""
    rows = [row for row in rows if row.target and row.against in PEERS]
    chart = Figure(figsize=(10, 1 + 0.35 * len(rows)), layout="constrained")
    axes = chart.subplots()
    labels = [f"{row.work}, against {row.against}" for row in rows]
    bars = axes.barh(labels, [row.ratio for row in rows], color="#4051b5", height=0.6)
    axes.bar_label(bars, [f"{figure(row.ratio)}×" for row in rows], padding=4)
    axes.set_xlabel("times better")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, dpi=110)
