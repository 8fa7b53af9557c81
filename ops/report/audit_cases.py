"""The audit as cases to walk through, one at a time."""

import numpy as np
import pandas as pd

from covey.ops.errors import InputError
from covey.ops.report.catalog import File
from covey.ops.report.record import Json
from covey.ops.report.views import TYPICAL, Views


def audit_case(views: Views, kind: str, at: int | None) -> Json:
    """The case at that place among the `suspects` or `leaks`, or else the first open one."""
    audit, decisions = views.catalog.audit, views.answers.decisions
    walks = {"suspects": audit[audit["is_suspect"]], "leaks": audit[audit["leaks_from"].notna()]}
    if kind not in walks:
        raise InputError("The audit has suspects and leaks.")
    cases = walks[kind]
    settled = {*decisions.excluded, *(decisions.answers if kind == "suspects" else ())}
    is_settled = cases["image_id"].isin(settled).to_numpy()
    walk = {
        "totals": {name: len(rows) for name, rows in walks.items()},
        "settled": int(is_settled.sum()),
    }
    if cases.empty:
        return {**walk, "at": 0, "case": None}
    at = min(int(is_settled.argmin()) if at is None else at, len(cases) - 1)
    return {**walk, "at": at, "case": _case(views, cases.iloc[at])}


def _case(views: Views, case: pd.Series) -> Json:
    catalog, audit = views.catalog, views.catalog.audit
    points = catalog.atlas.points
    point = points[catalog.member[catalog.rows_of([case["image_id"]])[0]]]

    def file_at(path: str) -> File:
        """Boxes and frames share a path, so the one that is most like the case's image."""
        rows = np.flatnonzero(catalog.table["path"] == path)
        return File(int(rows[(points[catalog.member[rows]] @ point).argmax()]))

    def label(name: object) -> Json:
        surest = audit["image_id"][audit["label"] == name].iloc[::-1]
        rows = catalog.rows_of(surest.tolist())
        rows = rows[~catalog.is_repeat[rows]][:TYPICAL].tolist()
        return {"name": str(name), "examples": list(map(File, rows))}

    return {
        "file": file_at(case["path"]),
        "labels": [label(case["label"]), label(case["suggested"])],
        "doubt": float(np.nan_to_num(case["doubt"])),
        "original": file_at(case["leaks_from"]) if pd.notna(case["leaks_from"]) else None,
        "verdict": _verdict(views, case["image_id"]),
    }


def _verdict(views: Views, image_id: str) -> str | None:
    decisions = views.answers.decisions
    if image_id in decisions.excluded:
        return "excluded"
    if image_id not in decisions.answers:
        return None
    name = views.answers.names.get(decisions.answers[image_id])
    return "in no class" if name is None else f"answered “{name}”"
