"""What the lead's page shows: how far each person is, how long they take, and how they agree."""

import math
import sqlite3
from collections import Counter, defaultdict
from statistics import fmean, median
from typing import Any

from raterseg.audit.audit import audit_dataset
from raterseg.audit.figures import Habits
from raterseg.core.errors import counted
from raterseg.discovery.load import load_dataset
from raterseg.metrics.intervals import Estimate
from raterseg.web.annotate.dataset import DatasetFiles, answer_of
from raterseg.web.annotate.desk import overlap
from raterseg.web.annotate.learner import FIRST_IMAGES, Learner
from raterseg.web.annotate.project import VERDICT, Project
from raterseg.web.review.candidates import unpacked_masks

_MOST_FINDINGS = 6


def progress(project: Project) -> dict[str, Any]:
    tasks, queues = project.tasks(), defaultdict(list)
    for task in tasks:
        queues[task["rater"]].append(task)
    real = [task for task in tasks if task["kind"] != "practice"]
    unfinished = {task["image"] for task in real if task["is_active"] and not task["answer"]}
    unjudged = [task for task in real if (verdict := project.verdict(task)) and verdict.status == "flagged"]
    return {
        "images": project.database.one("SELECT count(*) FROM images"),
        "finished": len({task["image"] for task in real if task["answer"]} - unfinished),
        "shared": sum(count > 1 for count in Counter(t["image"] for t in real if t["kind"] == "first").values()),
        "people": [_person(project, rater, queues[rater["id"]]) for rater in project.raters()],
        "unjudged": [f"{task['name']} ({task['author']})" for task in unjudged],
        "guidelines": project.settings.guidelines,
        "learning": _learning(project),
    }


def agreement(project: Project, files: DatasetFiles) -> dict[str, Any]:
    """The audit of the images that have several masks."""
    counts = Counter(task["image"] for task, _ in files.drawn())
    if max(counts.values(), default=0) < 2:
        return {"structures": [], "findings": []}
    data = load_dataset(project.folder, skip_bad=True)
    audit = audit_dataset(
        data.with_cases(case for case in data.cases if case.annotated(len(data.structures)).sum(axis=0).max() > 1)
    )
    structures = [
        {"name": name, "images": result.agreement.images, "dice": _told(result.agreement.mean_pairwise_dice)}
        | {"people": list(map(_bias, result.raters.values()))}
        for name, result in audit.structures.items()
    ]
    # Advice about the audit's flags is of no use on this page.
    findings = [finding.text for finding in audit.findings if not (finding.minor or " --" in finding.text)]
    return {"structures": structures, "findings": findings[:_MOST_FINDINGS]}


def _person(project: Project, rater: sqlite3.Row, tasks: list[sqlite3.Row]) -> dict[str, Any]:
    answered = [(task, verdict) for task in tasks if (verdict := project.verdict(task))]
    answers = Counter(answer_of(verdict) for _, verdict in answered)
    practice = [score for task in tasks if task["settled"] and (score := _practice_dice(project, task)) is not None]
    return {
        "name": rater["name"],
        "link": rater["secret"] and link_of(rater),
        "done": len(answered),
        "total": len(tasks) if rater["secret"] else len(answered),
        "nothing": answers["nothing here"],
        "unjudged": answers["cannot judge"],
        "proposed": sum(bool(verdict.masks) and verdict.is_model_labelled for _, verdict in answered),
        "seconds": median(task["seconds"] for task, _ in answered) if answered else None,
        "practice": f"{fmean(practice):.2f} on {counted(len(practice), 'image')}" if practice else "",
    }


def link_of(rater: sqlite3.Row) -> str:
    """From the lead's page."""
    return f"raters/{rater['id']}/?token={rater['secret']}"


def _practice_dice(project: Project, task: sqlite3.Row) -> float | None:
    """Of the first mask, as any later one was drawn with the settled one in sight."""
    database, names = project.database, project.structures.names
    answers = database.rows("SELECT verdict FROM answers WHERE task = ? ORDER BY id", task["id"])
    verdicts = (database.parsed(VERDICT, row[0]) for row in answers)
    if not (first := next((verdict for verdict in verdicts if verdict.masks), None)) or not first.grid:
        return None
    own, settled = (
        unpacked_masks(database.masks(checksum), names, first.grid.shape, database.file)
        for checksum in (first.masks, task["settled"])
    )
    return fmean(overlap(own[structure], mask)[0] for structure, mask in settled.items())


def _bias(habits: Habits) -> dict[str, Any]:
    return {
        "name": habits.name,
        "images": habits.shared_images,
        "dice": _told(habits.dice),
        "size": _told(habits.area_ratio.mapped(lambda ratio: ratio - 1), "+.0%"),
        "is_biased": habits.is_clear("area_ratio"),
        "repeats": _told(habits.repeat_dice),
    }


def _told(figure: Estimate, spec: str = ".2f") -> str:
    return figure.told(spec) if math.isfinite(figure.value) else ""


def _learning(project: Project) -> str:
    state = Learner(project).state
    if project.settings.proposals == "none":
        return "Proposals are switched off."
    if state["error"]:
        return f"The last training failed: {state['error']}"
    if not (state["model"] or state["is_training"]):
        return f"A model will propose contours once {FIRST_IMAGES} images are drawn."
    said = [f"Proposals come from a model of {counted(state['model'], 'image')}."] * bool(state["model"])
    return " ".join(said + ["A model is being trained."] * state["is_training"])
