"""Times an epoch of each published method, with its own views and with guided ones."""

from benchmarks import compare, datasets, markdown, results
from engage_ops.paper.method_table import epoch_seconds, method_cells
from engage_ops.train.config.presets import METHODS

VIEWS = ("own views", "guided")


def main() -> None:
    parser = compare.parser("benchmarks.methods", __doc__)
    parser.add_argument("--inputs", nargs="+", choices=("Cora", "PROTEINS"), default=["Cora", "PROTEINS"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    device = options.device

    def run(name: str) -> None:
        label, graphs = datasets.load(name, options.root)
        for method, cells in method_cells(name, options.methods).items():
            times = {views: epoch_seconds(cells[views], graphs, device) for views in VIEWS if views in cells}
            rows = [{"input": label, "method": method, "views": v, "seconds": s} for v, s in times.items()]
            print(rows, flush=True)
            results.store("methods", rows, ["input", "method"], device, options.out)

    compare.for_each(options.inputs, run, options.minutes)


def table(stored: results.Stored) -> str:
    def of(found: results.Measurement) -> str:
        cells: dict[str, dict[str, list[str]]] = {}
        for row in found.rows:
            method = "DGI, InfoGraph" if row["method"] in ("DGI", "InfoGraph") else row["method"]
            cells.setdefault(row["input"], {}).setdefault(method, []).append(
                markdown.number(1e3 * row["seconds"])
            )
        methods = list(dict.fromkeys(method for times in cells.values() for method in times))
        rows = [[name, *(" / ".join(times.get(m, ())) for m in methods)] for name, times in cells.items()]
        return markdown.table(["ms, own / guided", *methods], rows)

    return stored.on_each_device("methods", of)


if __name__ == "__main__":
    main()
