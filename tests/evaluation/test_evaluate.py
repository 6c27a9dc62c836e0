import json
import math

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.synthetic import write_synthetic_dataset
from raterseg.report.evaluation.findings import verdict
from tests.helpers import disc, grey, noise, read_csv, save, write_csv, write_study


def disc_dice(first, second):
    areas = disc(first).sum(), disc(second).sum()
    return 2 * min(areas) / sum(areas)


def write_outputs(folder, radii, images=2):
    for output, radius in radii.items():
        for index in range(images):
            save(folder / output / f"{index}.png", grey(disc(radius)))
    return folder


def scores(predictions, data, **options):
    return raterseg.evaluate_predictions(predictions, data, **options).structures["foreground"]


def test_average_is_over_raters_and_absent_masks_are_left_out(tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8), "b": disc(14)}, {"a": disc(10)}])
    found = scores(write_outputs(tmp_path / "out", {"": 10}), study)
    assert found.average.value == pytest.approx(((disc_dice(8, 10) + 1) / 2 + disc_dice(14, 10)) / 2)
    first_image = (2 * disc_dice(14, 10) + 3 * disc_dice(8, 10)) / 5  # a tie is not above 0.5
    assert found.mean_voting.value == pytest.approx((first_image + 1) / 2)
    assert found.mean_pairwise_dice.value == pytest.approx(disc_dice(8, 14))


def test_each_rater_is_scored_against_their_own_output(tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8), "b": disc(14)}] * 2)
    found = scores(write_outputs(tmp_path / "out", {"consensus": 10, "a": 8, "b": 14}), study)
    assert (found.per_rater_dice.value, found.ged.value, found.dice_match.value, found.hd95.value) == (1, 0, 1, 0)
    assert found.raters[1].consensus_dice.value == pytest.approx(disc_dice(10, 14))


def test_a_missed_object_counts_at_the_diagonal_in_millimetres(tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8)}, {"a": disc(0)}], "spacing = 0.5")
    found = scores(write_outputs(tmp_path / "out", {"": 0}), study)
    assert (found.missed, found.both_empty, found.per_rater_dice.value, found.dice_on_non_empty.value) == (1, 1, 0.5, 0)
    assert found.hd95.value == pytest.approx(math.hypot(24, 24) / 2)


def test_the_style_tables(tmp_path):
    cases = [{"a": disc(14), "b": disc(14)}, {"a": disc(8), "b": disc(14)}, {"a": disc(8), "b": disc(14)}]
    study = write_study(tmp_path / "in", cases, split=["val", "test", "test"], tool=["pen", "pen", "brush"])
    outputs = write_outputs(tmp_path / "out", {"consensus": 11, "style-1": 8, "style-2": 14}, images=3)
    styles = scores(outputs, study).styles
    assert (styles.best.value, styles.worst.value) == pytest.approx((1, disc_dice(8, 14)))
    first = styles.groups[0]
    assert (first.name, first.style, first.style_from_validation, first.as2) == ("a", "style-1", "style-2", 1)
    assert (first.dice_asss, first.dice_asss_from_validation) == pytest.approx((1, disc_dice(8, 14)))
    assert styles.by_attribute["tool"][0].shares == {"style-1": 0.5, "style-2": 0.5}
    assert styles.consistency[0].area == pytest.approx(disc(8).sum() / disc(11).sum())
    assert len(scores(outputs, study, by=["rater", "tool"]).styles.groups) == 4


def test_missing_or_misshapen_predictions_are_errors(tmp_path):
    study, outputs = write_study(tmp_path / "in", [{"a": disc()}] * 2), write_outputs(tmp_path / "out", {"": 9}, 1)
    with pytest.raises(RatersegError, match="nothing matches the image 1"):
        scores(outputs, study)
    save(outputs / "1.png", grey(disc(shape=(30, 30))))
    with pytest.raises(RatersegError, match=r"1\.png: is 30×30 but its image is 48×48"):
        scores(outputs, study)


def test_a_part_of_the_images_is_scored_only_when_asked_and_is_counted(cli, tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(8)}] * 4, split=["train", "test", "test", "test"])
    command = "evaluate", study, "--predictions", write_outputs(tmp_path / "masks", {"": 8}, 1), "-o", tmp_path / "out"
    assert "none of the 3 images to score" in cli(*command, "--partial").err
    write_outputs(tmp_path / "masks", {"": 9}, 3)
    assert "give --partial" in cli(*command).err
    assert "Only 2 of the 3 images have a prediction" in cli(*command, "--partial").out
    stored = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (stored["images"], stored["unpredicted_left_out"]) == (2, 1)
    assert scores({"2": disc(9)}, study, partial=True).per_rater_dice.value == pytest.approx(disc_dice(8, 9))


def test_the_worst_case_is_the_furthest_below_the_raters_and_not_the_most_disputed():
    cases = [{"a": disc(3), "b": disc(20)}] * 9 + [{"a": disc(13), "b": disc(13.5)}]
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(10)], cases)
    result = raterseg.evaluate_predictions([disc(10)] * 10, data)
    assert result.examples[0].image == "image-9"
    assert result.examples[0].score > result.examples[1].score == result.typical.score


def test_a_model_and_its_written_masks_score_alike(trained, synthetic, tmp_path):
    model = trained("tab")[1]
    raterseg.predict_folder(model, synthetic, tmp_path)
    direct, stored = raterseg.evaluate(model, synthetic).structures["foreground"], scores(tmp_path, synthetic)
    for measure in ("per_rater_dice", "hd95", "ged"):
        assert getattr(direct, measure).value == pytest.approx(getattr(stored, measure).value, abs=1e-3)


def test_fused_masks_can_be_scored(synthetic, tmp_path):
    raterseg.fuse(synthetic, tmp_path, method="union")
    assert all(rater.predicted_area >= rater.area > 0 for rater in scores(tmp_path, synthetic).raters)


def test_another_source_is_scored_whole(trained, tmp_path):
    write_synthetic_dataset(tmp_path, 10, 80, seed=5)
    result = raterseg.evaluate(trained("tab")[1], tmp_path, samples=4)
    assert (result.split, result.images, result.trained_on) == ("all", 10, 0)
    assert 0 < result.structures["foreground"].ged_of_samples.value < 0.3


def test_a_training_image_is_recognised_under_another_name(trained, synthetic, tmp_path):
    write_synthetic_dataset(tmp_path, 5, 64, seed=5)
    (tmp_path / "images/004.png").write_bytes((synthetic / "images/000.png").read_bytes())
    with pytest.warns(RatersegWarning, match=r"Left out 1 image \(004\)"):
        assert raterseg.evaluate(trained("tab")[1], tmp_path).images == 4
    with pytest.warns(RatersegWarning, match=r"trained on 1 of these 5 images \(004\)"):
        assert raterseg.evaluate(trained("tab")[1], tmp_path, split="all").trained_on == 1


def test_a_new_rater_is_scored_against_the_consensus(trained, synthetic, tmp_path):
    rows = [["image", "mask", "rater"], [synthetic / "images/039.png", synthetic / "masks/tight/039.png", "new"]]
    with pytest.warns(RatersegWarning, match="no output for new"):
        result = raterseg.evaluate(trained("tab")[1], write_csv(tmp_path / "manifest.csv", rows))
    [rater] = result.structures["foreground"].raters
    assert rater.dice.value == rater.consensus_dice.value


def test_the_files_hold_the_same_figures(trained, synthetic, tmp_path):
    result = raterseg.evaluate(trained("styleseg")[1], synthetic)
    raterseg.write_report(result, tmp_path)
    stored, rows = json.loads((tmp_path / "metrics.json").read_text()), read_csv(tmp_path / "masks.csv")
    assert (stored["format_version"], stored["split"], len(rows)) == (1, "test", 32)
    best = np.mean([max(float(row[f"dice_with_style-{n}"]) for n in (1, 2, 3)) for row in rows])
    assert stored["structures"]["foreground"]["styles"]["best"]["value"] == pytest.approx(best, abs=1e-5)
    assert stored["structures"]["foreground"]["styles"]["classifier_accuracy"] > 0.5


def test_many_structures_are_told_worst_first_in_a_few_sentences(tmp_path):
    centres = [(8 + 16 * row, 8 + 16 * column) for row in range(3) for column in range(3)]

    def organs(radii):
        return sum(
            disc(radius, centre) * np.uint8(n + 1)
            for n, (radius, centre) in enumerate(zip(radii, centres, strict=True))
        )

    config = "[structures]\n" + "".join(f"organ-{n} = [{n}]\n" for n in range(1, 10))
    study = write_study(tmp_path / "in", [{"a": organs([7] * 9), "b": organs([6] * 9)}] * 3, config)
    result = raterseg.evaluate_predictions([organs([6.5] * 7 + [0, 3])] * 3, study)
    told = verdict(result)
    assert [sentence.partition(":")[0] for sentence in told if sentence.startswith("organ")][:2] == [
        "organ-8",
        "organ-9",
    ]
    assert len(told) <= 8
    assert "The other 6 structures" in " ".join(told)
    page = raterseg.write_report(result, tmp_path / "out").read_text()
    assert page.index("By structure") < page.index("The tables for each structure") < page.index("Per rater: organ-8")
