"""The plots of the performance page: panels, two abreast, in one SVG file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Sweep
from results import figure

LEAST_RECALL = 0.8
OURS, PEERS = "#d1342f", ["#2a6fb0", "#3a9150", "#8a5fb5", "#c98a1b", "#5c6670", "#1a9c9c"]


def colours(names: list[str]) -> list[str]:
    peers = iter(PEERS)
    return [OURS if name.startswith("lakedex") else next(peers) for name in names]


@dataclass
class Curves:
    """Recall against speed."""

    title: str
    sweeps: dict[str, Sweep]

    def draw(self, axes: Any) -> None:
        ours = iter(["-", "--", ":"])
        for (name, sweep), colour in zip(self.sweeps.items(), colours([*self.sweeps]), strict=True):
            _, recalls, rates = zip(*sweep.points, strict=True)
            line = next(ours) if colour == OURS else "-"
            axes.plot(recalls, rates, line, marker="o", markersize=3, color=colour, label=name)
        axes.set(xlim=(LEAST_RECALL, 1), xlabel="recall@10", yscale="log")
        axes.set_ylabel("queries a second, one core")
        axes.grid(alpha=0.3)
        axes.legend(
            fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2
        )


@dataclass
class Bars:
    """Build times."""

    title: str
    seconds: dict[str, float]

    def draw(self, axes: Any) -> None:
        bars = axes.barh([*self.seconds], [*self.seconds.values()], color=colours([*self.seconds]))
        axes.bar_label(bars, [figure(value) for value in self.seconds.values()], padding=3)
        axes.set(xlabel="seconds to build", xlim=(0, 1.2 * max(self.seconds.values())))
        axes.invert_yaxis()


@dataclass
class Plot:
    name: str
    caption: str
    panels: Sequence[Curves | Bars]

    def save(self, path: Path) -> None:
        import matplotlib
        from matplotlib.figure import Figure

        height = 3.8 if isinstance(self.panels[0], Curves) else 2.6
        rows, columns = (len(self.panels) + 1) // 2, min(len(self.panels), 2)
        canvas = Figure((4.6 * columns, height * rows), layout="constrained")
        for place, panel in enumerate(self.panels, 1):
            axes = canvas.add_subplot(rows, columns, place)
            axes.set_title(panel.title)
            axes.spines[["top", "right"]].set_visible(False)
            panel.draw(axes)
        # The same figures then give the same file, and a small one.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": self.name}):
            canvas.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
