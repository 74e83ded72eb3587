"""Benchmark rows as a Markdown table and a chart."""

from matplotlib.figure import Figure

HEADER = "| Work | Ours | Against | Ratio | Target | Detail |\n|---|--:|---|--:|---|---|"


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_line(row):
    target = "" if row.target is None else f"{row.target:.3g}×, {'met' if row.ratio >= row.target else '**missed**'}"
    against = f"{row.against}: {figure(row.reference)} {row.unit}"
    return (
        f"| {row.work} | {figure(row.ours)} {row.unit} | {against} | {figure(row.ratio)}× | {target} | {row.detail} |"
    )


def draw(rows, path):
    """Draw every target that is set against an earlier release."""
    rows = [row for row in rows if row.target and row.against == "earlier release"]
    chart = Figure(figsize=(9, 1 + 0.35 * len(rows)), layout="constrained")
    axes = chart.subplots()
    works = [row.work for row in rows]
    axes.barh(works, [row.ratio for row in rows], color="#4051b5", height=0.6)
    for row in rows:
        axes.text(max(row.ratio, row.target), row.work, f"  {figure(row.ratio)}×", va="center")
    axes.scatter([row.target for row in rows], works, marker="|", s=260, color="#ff9100", label="target")
    axes.set_xlabel("times better than the earlier release")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="best")
    chart.savefig(path, dpi=110)
