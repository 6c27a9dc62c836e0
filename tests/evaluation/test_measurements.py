"""Measurements in physical units, and the model against the raters' own range."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import raterseg
from raterseg.evaluation.measuring import Measured, measurement_scores
from raterseg.evaluation.rater_range import rater_range
from raterseg.evaluation.scoring import Match
from raterseg.metrics.intervals import Estimate
from raterseg.model.calibration.ranges import Ranges
from raterseg.report.evaluation.findings import findings, verdict
from tests.evaluation.test_evaluate import disc_dice, scores, write_outputs
from tests.helpers import NESTED, disc, grey, read_csv, save, write_study

RATIO = '[ratios]\nvcdr = { numerator = "cup", denominator = "disc", measure = "vertical_diameter" }\n'


class Plain(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


def nested(outer, inner):
    return np.maximum(disc(outer) * np.uint8(128), grey(disc(inner)))


@pytest.mark.parametrize(("radius", "standing"), [(11, "above"), (7, "within"), (4, "below")])
def test_the_model_and_a_left_out_rater_meet_the_same_others(radius, standing, tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8), "b": disc(10.5), "c": disc(14)}] * 8 + [{"a": disc(3)}])
    found = scores(write_outputs(tmp_path / "out", {"": radius}, 9), study).rater_range
    assert (found.verdict, found.overall.images) == (standing, 8)
    assert found.raters["a"].rater.value == pytest.approx((disc_dice(8, 10.5) + disc_dice(8, 14)) / 2)
    assert found.raters["a"].model.value == pytest.approx((disc_dice(radius, 10.5) + disc_dice(radius, 14)) / 2)


@pytest.mark.parametrize("patients", [3, 10])
def test_a_model_as_good_as_each_rater_is_seldom_called_better_or_worse(patients):
    """The differences are skewed, and the same on a patient's three images."""
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        images = []
        for unit in range(patients):
            gaps = 0.02 * (rng.exponential() - 1) + 0.01 * (rng.exponential(size=3) - 1)
            masks = [
                Plain(annotation=Plain(rater=rater), matches={"dice": Match(0, 0, 0.8, 0.8 + gap)})
                for rater, gap in zip("abc", gaps, strict=True)
            ]
            images += [Plain(case=Plain(unit=unit), masks=masks) for _ in range(3)]
        verdicts.append(rater_range(images, "dice").verdict)
    assert verdicts.count("unclear") >= 95


def test_with_one_mask_per_image_there_is_no_range_of_raters(tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8)}] * 2)
    assert scores(write_outputs(tmp_path / "out", {"": 8}), study).rater_range is None


def test_measurements_are_in_millimetres_and_the_worst_cases_of_every_structure(tmp_path):
    cases = [{"a": nested(20, 5), "b": nested(20, 7)}] * 9
    study = write_study(tmp_path / "in", cases, "spacing = 0.5\n" + NESTED + RATIO)
    for index in range(9):
        save(tmp_path / f"masks/{index}.png", nested(19, 10))
    result = raterseg.evaluate_predictions(tmp_path / "masks", study)
    page = raterseg.write_report(result, tmp_path / "out").read_text()
    row = read_csv(tmp_path / "out/measurements.csv")[-1]
    assert [float(row[key]) for key in ("area_mm2", "consensus_area_mm2")] == [disc(7).sum() / 4, disc(10).sum() / 4]
    found = json.loads((tmp_path / "out/metrics.json").read_text())["structures"]["cup"]["measurements"]["vcdr"]
    assert found["bias"]["value"] == pytest.approx(19 / 37 - 11 / 39)
    assert (found["raters_absolute_error"]["value"], found["coverage"]["value"]) == (pytest.approx(4 / 39), None)
    assert [example.structure for example in result.examples] == ["cup", "disc"] * 4
    assert f"where the raters have {disc_dice(5, 7):.2f} with each other" in page


def test_coverage_and_the_fixed_margin_that_matches_it():
    [case] = raterseg.dataset_from_arrays([grey(disc())], [[disc()]]).cases
    ranges = {0: Estimate(1, 0.5, 2), 10: Estimate(12, 10, 13), 20: Estimate(25, 19, 31), 30: Estimate(21, 20, 22)}
    rows = [Measured(case, case.annotations[0], drawn, 0, given, np.nan, not drawn) for drawn, given in ranges.items()]
    found = measurement_scores(rows)
    assert (found.coverage.value, found.coverage_where_drawn.value) == pytest.approx((1 / 2, 2 / 3))
    assert (found.width.value, found.fixed_margin_width) == (18.5 / 4, (3 + 3 * 4) / 4)  # ±2, which ends at 0


def within(margin, column="area_px"):
    """Ranges of a known width, in place of calibrated ones."""
    fixed = SimpleNamespace(around=lambda value, *_: (value - margin, value + margin))
    return Ranges((), {"foreground": {column: fixed}}, None)


def test_a_model_s_ranges_are_those_of_predict_or_the_report_says_why_not(trained, synthetic):
    model, data = trained("prism")[1], raterseg.load_dataset(synthetic)

    def evaluated(ranges, spread=1):
        changed = replace(model, card=model.card.calibrated(ranges=ranges), spread=spread)
        result = raterseg.evaluate(changed, data)
        return changed, result, " ".join([*verdict(result), *findings(result)])

    calibrated = within(150)
    ranged, result, text = evaluated(calibrated)
    frame = result.to_frame("measurements")
    given = [
        ranged.predict(synthetic / f"images/{name}.png").measurements["foreground"]["area_px"]
        for name in frame["image"][::4]
    ]
    assert frame["area_px_high"][::4].tolist() == pytest.approx([estimate.high for estimate in given], abs=2)
    coverage = frame["area_px"].between(frame["area_px_low"], frame["area_px_high"]).mean()
    assert 0 < result.structures["foreground"].measurements["area_px"].coverage.value == coverage < 1
    assert f"range holds {coverage:.0%}" in text

    assert "do not rely on it" in evaluated(within(1))[2]
    assert "fewer of the raters' values" not in evaluated(within(4096))[2]
    assert "has a spacing" in evaluated(within(1, "area_mm2"))[2]
    assert "calibrated for spread=1" in evaluated(calibrated, 0.5)[2]
    _, result, text = evaluated(Ranges(caveat="Too few masks."))
    assert ("Too few masks." in text, "area_px_low" in result.to_frame("measurements")) == (True, False)
