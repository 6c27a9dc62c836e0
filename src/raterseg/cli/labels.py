"""The commands that need no model."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import By, Data, Exclude, Output, Quiet, SkipBad
from raterseg.io.output import check_output_folder

if TYPE_CHECKING:
    from raterseg.audit.results import Audit

_FINDINGS_SHOWN = 20


def audit(
    data: Data,
    output: Output,
    by: By = None,
    reference: Annotated[str | None, Option(metavar="NAME", help="Score everyone against this trusted rater.")] = None,
    skip_bad: SkipBad = False,
    quiet: Quiet = False,
) -> None:
    """Show how much the raters agree, who is off and how, and which masks to redo."""
    check_output_folder(output)
    dataset = raterseg.load_dataset(data, skip_bad=skip_bad, verbose=not quiet)
    result = raterseg.audit_dataset(dataset, by=by or (), reference=reference, verbose=not quiet)
    page = raterseg.write_report(result, output)
    show_audit(result)
    terminal.say(f"\nReport: {page}")


def show_audit(result: "Audit") -> None:
    from raterseg.report import audit_tables

    findings = [finding.text for finding in result.findings[:_FINDINGS_SHOWN]]
    if (more := len(result.findings) - _FINDINGS_SHOWN) > 0:
        findings.append(f"... and {more:,} more in audit.json.")
    terminal.show_results(audit_tables.headline(result), findings, audit_tables.tables(result))


def fuse(
    data: Data,
    output: Output,
    method: Annotated[str, Option(help="majority, mean, union, intersection, staple or staple-pooled.")] = "majority",
    exclude: Exclude = None,
    skip_bad: SkipBad = False,
    quiet: Quiet = False,
) -> None:
    """Merge each image's masks into one."""
    check_output_folder(output)
    dataset = raterseg.load_dataset(data, skip_bad=skip_bad, verbose=not quiet)
    manifest = raterseg.fuse(dataset, output, method=method, exclude=exclude, verbose=not quiet)
    terminal.say(f"Fused by {method}. Manifest: {manifest}")
