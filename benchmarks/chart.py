"""Draw docs/images/recall.png from the recall table of docs/benchmarks.md."""

from pathlib import Path

import matplotlib as mpl

mpl.use("agg")
from matplotlib import pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"

section = (DOCS / "benchmarks.md").read_text("utf-8").partition("## Recall")[2].partition("![")[0]
lines = [line for line in section.splitlines() if line.startswith("| ")]
(_, *titles), *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
names = [row[0] for row in rows]
colours = ["#1f7a68" if name.startswith("Keepwell") else "#a9b1b8" for name in names]

figure, panels = plt.subplots(2, 3, figsize=(9, 3.6), sharey=True, layout="constrained")
for column, (panel, title) in enumerate(zip(panels.flat, titles, strict=True), 1):
    cells = [row[column] for row in rows]
    bars = panel.barh(names, [float(cell) if cell.startswith("0") else 0 for cell in cells], color=colours)
    panel.bar_label(bars, cells, padding=4)
    panel.set(xlim=(0, 1.2), xticks=[])
    panel.set_title(title, loc="left", fontsize=11)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.tick_params(length=0)
panels[0, 0].invert_yaxis()
figure.savefig(DOCS / "images" / "recall.png", dpi=130, metadata={"Software": None})
