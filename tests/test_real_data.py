"""Reference values, computed independently with NumPy, for the public data sets of docs/benchmarks.md."""

import pytest

import raterseg

REFERENCE = {
    "riga": {
        "disc": (0.9594, 0.9462, [0.99, 0.97, 1.05, 1.00, 0.99, 0.99]),
        "cup": (0.7829, 0.7638, [0.90, 0.96, 1.05, 1.54, 0.78, 0.77]),
    },
    "cells": {"foreground": (0.8607, 0.8372, [0.89, 0.98, 1.03, 1.03, 1.07])},
    "chase": {"foreground": (0.7765, 0.7602, [1.02, 0.98])},
    "lidc": {"foreground": (0.5466, 0.4070, [])},
}


@pytest.mark.parametrize("name", REFERENCE)
def test_the_audit_gives_the_reference_values(real_data, name):
    result = raterseg.audit_dataset(real_data / name)
    found = {
        structure: (
            round(own.mean_pairwise_dice, 4),
            round(own.fleiss_kappa, 4),
            [round(habits.relative_area, 2) for habits in own.raters.values()],
        )
        for structure, own in result.structures.items()
    }
    assert found == REFERENCE[name]
    if name == "riga":
        first = next(finding for finding in result.findings if finding.rater)
        assert first.text.startswith("rater4 draws the cup larger than the others")
