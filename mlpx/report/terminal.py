"""The summary that ends a run. Everything is printed as `Text`, so that nothing is read as markup."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from mlpx.report import wording
from mlpx.report.contest import Contest, read_results
from mlpx.report.findings import find
from mlpx.report.table import Column, Table, class_table, ranked_table
from mlpx.study import Study

DATA_SETS = 5
ROWS = 10
FILES = ("report.html", "summary.csv", "trials.csv", "history.csv", "layers.csv")


def show(study: Study, console: Console, by: str | None = None, metric: str | None = None) -> None:
    """Print the findings, the top of the table and where the files are."""
    results = read_results(study, by, metric)
    for contest in results.contests(DATA_SETS):
        _show_contest(contest, console, ROWS if results.data_sets == 1 else ROWS // 2)
    if results.data_sets > DATA_SETS:
        rest = wording.count(results.data_sets - DATA_SETS, "more data set")
        console.print(Text(f"\nsummary.csv has {rest}."))
    console.print(Text(f"\nSaved in {wording.plain(study.path)}"), soft_wrap=True)
    console.print(Text("  " + "  ".join(name for name in FILES if (study.path / name).exists()), "dim"))


def _show_contest(contest: Contest, console: Console, limit: int) -> None:
    def say(sentence: str, style: str = "") -> None:
        for line in Text(sentence, style).wrap(console, min(console.width, 100)):
            line.rstrip()
            console.print(line)

    findings = find(contest)
    console.print()
    if contest.name:
        say(contest.name, "bold underline")
    say(findings.result, "bold")
    if len(contest.rows) > 1:
        table = ranked_table(contest, limit, contest.by)
        console.print(Text(), _grid(table, console.width), sep="\n")
        if table.omitted:
            say(f"and {table.omitted:,} more in summary.csv", "dim")
        console.print()
    if findings.notes:
        say(" ".join(findings.notes), "dim")
    if findings.average:
        say(findings.average)
    if contest.main_metric == "balanced_accuracy" and contest.average.get("confusion"):
        classes = class_table(contest.average["classes"], contest.average["confusion"], ROWS)
        console.print(Text(), _grid(classes, console.width), Text(), sep="\n")
    for warning in findings.warnings:
        say(f"Warning: {warning}", "yellow")


def _grid(table: Table, width: int) -> Grid:
    """The table within a width. Where a column for each key would not fit, the keys share one."""
    columns = table.columns
    keys = [column for column in columns if column.role == "key"]
    if len(keys) > 1 and sum(_least_width(column) + 2 for column in columns) - 2 > width:
        names = [
            " ".join(f"{key.title}={key.cells[row]}" for key in keys if key.cells[row])
            for row in range(len(table.rows))
        ]
        merged = Column("configuration", names, "key")
        columns = [merged if each is keys[0] else each for each in columns if each not in keys[1:]]

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        if column.role == "key":
            grid.add_column(Text(column.title), overflow="fold")
        else:
            side = "right" if column.role == "number" else "left"
            grid.add_column(Text(column.title), justify=side, width=_least_width(column))  # type: ignore[arg-type]
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*map(Text, row))
    return grid


def _least_width(column: Column) -> int:
    """The width at which only titles and notes wrap."""
    cells = [part for cell in column.cells for part in cell.replace(", ", ",\n").splitlines()]
    return max(map(cell_len, column.title.split() + (cells if column.role == "note" else column.cells)))
