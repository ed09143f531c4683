"""average.json: each data set's averaged model, with the numbers behind its pictures."""

from collections.abc import Collection
from typing import Any

from mlpx.study.schema import Number, expect

AVERAGE = "average.json"
SHAPE = {
    "where": {str: str | Number | None},
    "members": {str: Number},
    "scores": {str: Number},
    "method?": str,
    "rows?": range(2**63),
    "intervals?": {str: [Number]},
    "refitted?": {str: str},
    "classes": [str],
    "confusion?": [[range(2**63)]],
    "scatter?": {"actual": [Number], "predicted": [Number]},
    "boundary?": {
        "x": [Number],
        "y": [Number],
        "value": [[Number]],
        "points": {"x": [Number], "y": [Number], "label": [Number]},
        "names": [str],
    },
}


def check_average(models: Any, trials: Collection[str]) -> list[dict[str, Any]]:
    """Raises ValueError for anything that mlpx could not have written."""
    expect(models, [SHAPE], "average")
    for model in models:
        if not model["members"] or any(member not in trials for member in model["members"]):
            raise ValueError("its members are not this study's trials")
        _check_pictures(model)
    return models


def _check_pictures(model: dict[str, Any]) -> None:
    for ends in model.get("intervals", {}).values():
        _check_grid("intervals", [ends], 1, 2)
    if "confusion" in model:
        _check_grid("confusion", model["confusion"], len(model["classes"]), len(model["classes"]))
    if scatter := model.get("scatter"):
        _check_grid("scatter", [scatter["actual"], scatter["predicted"]], 2, len(scatter["actual"]))
    if boundary := model.get("boundary"):
        points = [boundary["points"][name] for name in ("x", "y", "label")]
        _check_grid("boundary", boundary["value"], len(boundary["y"]), len(boundary["x"]), least=2)
        _check_grid("boundary.points", points, 3, len(points[0]))
        _check_grid("boundary.names", [boundary["names"]], 1, 2)


def _check_grid(name: str, grid: list[list[Any]], rows: int, columns: int, least: int = 1) -> None:
    if min(rows, columns) < least or list(map(len, grid)) != [columns] * rows:
        raise ValueError(f"the sizes of its {name} do not agree")
