import math
import shutil

import numpy as np
import pytest

import raterseg
from raterseg.core.grids import Grid
from raterseg.data.ratios import Ratio
from raterseg.model.calibration.ranges import RangeFit
from tests.helpers import TINY, read_csv, write_csv

GRID = Grid.of_picture((100, 100))


def _image(rng, noise):
    """A consensus area, the model's tightest and loosest, and four raters' who differ as much as the model expects."""
    area = rng.uniform(500, 2000)
    doubt = area * rng.choice(noise)
    return {"area_px": area}, np.array([area - doubt, area + doubt]), area + doubt * rng.normal(size=4) / 1.5


def _ranges(rng, images, noise=(0.03, 0.3)):
    calibration = RangeFit(())
    for group in range(images):
        sizes, ends, drawn = _image(rng, noise)
        calibration.add(str(group), "cell", {"area_px": drawn}, sizes, ends, GRID)
    return calibration.fit(("cell",), ran_out_of_time=False)


def test_a_range_holds_nine_in_ten_new_values_and_beats_a_fixed_margin():
    rng = np.random.default_rng(0)
    ranges, inside, widths, errors = _ranges(rng, 150), [], [], []
    for _ in range(1000):
        sizes, ends, drawn = _image(rng, (0.03, 0.3))
        estimate = ranges.apply({"cell": sizes}, ends[None], GRID)["cell"]["area_px"]
        inside += [not estimate.excludes(value) for value in drawn]
        widths.append(estimate.high - estimate.low)
        errors += list(abs(drawn - estimate.value))
    assert 0.87 < np.mean(inside) < 0.93
    assert np.mean(widths) < 0.95 * 2 * np.quantile(errors, np.mean(inside))
    assert ranges.caveat is None


@pytest.mark.parametrize("images", [5, 19, 20, 40])
def test_ranges_hold_85_to_95_per_cent_or_are_blank_though_an_images_masks_share_its_error(images):
    rng, shares = np.random.default_rng(0), []

    def drawings(count):
        return 1000 * np.exp(rng.normal(0, 0.1, (count, 1)) + rng.normal(0, 0.2, (count, 4)))

    for _ in range(60):
        fit, sizes, ends = RangeFit(()), {"area_px": 1000.0}, np.array([800, 1300])
        for group, drawn in enumerate(drawings(images)):
            fit.add(str(group), "cell", {"area_px": drawn}, sizes, ends, GRID)
        found, new = (
            fit.fit(("cell",), False).apply({"cell": sizes}, ends[None], GRID)["cell"]["area_px"],
            drawings(500),
        )
        shares += [] if math.isnan(found.low) else [np.mean((found.low <= new) & (new <= found.high))]
    assert len(shares) == (60 if images >= 20 else 0)
    assert not shares or np.mean(np.abs(np.array(shares) - 0.9) <= 0.05) >= 0.8


def test_too_few_masks_give_no_range_and_say_so():
    ranges = _ranges(np.random.default_rng(0), 4)
    estimate = ranges.apply({"cell": {"area_px": 900.0}}, np.array([[800, 1000]]), GRID)["cell"]["area_px"]
    assert (estimate.value, math.isnan(estimate.low)) == (900, True)
    assert "too few held-out masks to calibrate one (16 masks" in ranges.caveat


def test_a_ratio_of_diameters_follows_the_root_of_its_numerators_area():
    calibration = RangeFit((Ratio("cup_to_disc", "cup", "disc", "vertical_diameter"),))
    sizes, ends = {"area_px": 400.0, "cup_to_disc": 0.4}, np.array([100, 900])
    for group in range(2000):
        calibration.add(str(group), "cup", {"cup_to_disc": np.array([0.15, 0.65])}, sizes, ends, GRID)
    estimate = calibration.fit(("cup",), False).apply({"cup": sizes}, ends[None], GRID)["cup"]["cup_to_disc"]
    assert (estimate.low, estimate.high) == pytest.approx((0.15, 0.65), abs=1e-3)


def test_the_summary_gives_measurements_in_the_images_own_units(synthetic, tmp_path):
    study = shutil.copytree(synthetic, tmp_path / "study")
    (study / "dataset.toml").write_text("spacing = [0.5, 0.5]")
    rows = [
        row | {"split": "train" if number < 80 else "val"}
        for number, row in enumerate(read_csv(study / "manifest.csv"))
    ]
    write_csv(study / "manifest.csv", [list(rows[0]), *(row.values() for row in rows)])
    model = raterseg.train(study, tmp_path / "model", steps=40, **TINY)
    raterseg.predict_folder(raterseg.load_model(tmp_path / "model"), study / "images", tmp_path / "masks")
    rows = read_csv(tmp_path / "masks" / "summary.csv")
    assert model.card.calibration.ranges.caveat is None
    assert any(float(row["area_consensus"]) for row in rows)
    for row in rows:
        assert float(row["area_mm2"]) == pytest.approx(0.25 * float(row["area_consensus"]))
        assert float(row["area_mm2_low"]) <= float(row["area_mm2"]) < float(row["area_mm2_high"])
    picture = raterseg.Image.from_array(np.zeros((64, 64), np.uint8), spacing=(0.5, 0.5))
    assert math.isnan(model.with_spread(2).predict(picture).measurements["foreground"]["area_mm2"].low)

    raterseg.predict_folder(model, synthetic / "images/000.png", tmp_path / "bare")
    [row], found = read_csv(tmp_path / "bare/summary.csv"), model.predict(synthetic / "images/000.png").measurements
    assert float(row["area_px"]) == found["foreground"]["area_px"].value == float(row["area_consensus"])
    assert not any("mm" in column for column in (*row, *found["foreground"]))
