"""The figures of a comparison, as Markdown tables and as a chart."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from xml.sax.saxutils import escape

from rig import Row, figure, markdown
from sampling import Sample

OURS, LIMIT = "stowd", "nginx"


@dataclass
class Results:
    rows: Sequence[Row]
    servers: Sequence[str]
    samples: dict[tuple[Row, str], list[Sample]] = field(default_factory=lambda: defaultdict(list))
    # Private memory in MiB, at the start and after the last row.
    memory: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))

    def medians(self, row: Row) -> dict[str, Sample]:
        columns = {name: zip(*map(astuple, self.samples[row, name]), strict=True) for name in self.servers}
        return {name: Sample(*map(statistics.median, columns[name])) for name in columns if self.samples[row, name]}

    def rates(self) -> str:
        lines = []
        for row in self.rows:
            found = self.medians(row)
            best = max((found[name].rate for name in found.keys() - {OURS, LIMIT}), default=None)
            rates = [figure(found[name].rate) if name in found else "" for name in self.servers]
            lines.append([row.title, str(row.connections), *rates, f"{found[OURS].rate / best:.2f}" if best else ""])
        return markdown(["Requests a second", "Connections", *self.servers, "Over the best peer"], lines)

    def costs(self) -> str:
        lines = []
        for row in self.rows:
            found = self.medians(row)
            ours, peers = found[OURS], [found[name] for name in found.keys() - {OURS, LIMIT}]
            p99 = figure(min(peer.p99_ms for peer in peers)) if peers else ""
            cpu = figure(min(peer.cpu_us for peer in peers)) if peers else ""
            limit = figure(found[LIMIT].cpu_us) if LIMIT in found else ""
            lines.append(
                [row.title, figure(ours.p99_ms), p99, figure(ours.cpu_us), cpu, limit, f"{ours.generator_load:.0%}"]
            )
        titles = ["Workload", "p99 ms", "Lowest peer", "CPU µs a request", "Lowest peer", LIMIT, "Generator's core"]
        return markdown(titles, lines)

    def footprints(self) -> str:
        names = [name for name in self.servers if name != LIMIT and self.memory[name]]
        lines = [
            [title, *(figure(statistics.median(pair[moment] for pair in self.memory[name])) for name in names)]
            for moment, title in enumerate(("At the start", "After the last row"))
        ]
        return markdown(["Private memory, MiB", *names], lines)

    def chart(self, rows: Sequence[Row]) -> str:
        """An SVG of one panel for each row, with a bar for each S3 server."""
        names = [name for name in self.servers if name != LIMIT]
        width, height = 400, 40 + 18 * len(names)
        shapes = []
        for number, row in enumerate(rows):
            rates = {name: sample.rate for name, sample in self.medians(row).items() if name != LIMIT}
            left, top = 16 + number % 2 * width, 26 + number // 2 * height
            shapes.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(row.title)}, per second</text>')
            for place, (name, rate) in enumerate(rates.items(), 1):
                y, length = top + 18 * place, round(230 * rate / max(rates.values()))
                colour = "#0b7285" if name == OURS else "#adb5bd"
                shapes += [
                    f'<text x="{left}" y="{y}">{name}</text>',
                    f'<rect x="{left + 80}" y="{y - 11}" width="{length}" height="13" fill="{colour}"/>',
                    f'<text x="{left + 86 + length}" y="{y}">{figure(rate)}</text>',
                ]
        size = f'width="{2 * width + 16}" height="{(len(rows) + 1) // 2 * height + 8}"'
        start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" role="img">'
        backdrop = ["<title>Requests a second, by workload and server</title>", f'<rect {size} fill="white"/>']
        return "\n".join([start, *backdrop, *shapes, "</svg>\n"])
