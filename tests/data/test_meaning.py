"""What a mask's values mean is settled once for the data set."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.config import parse_config, read_config, write_config
from tests.helpers import disc, grey, load_masks, noise, save, write_csv, write_study

LEFT, RIGHT, NOTHING = disc(8, (20, 12)), disc(6, (24, 34)), np.zeros((48, 48), bool)
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (200, 0, 0), (0, 200, 0)


def two(left, right):
    return (left * LEFT + right * RIGHT).astype(np.uint8)


def indexed(indices, *colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette([level for colour in colours for level in colour])
    return picture


def masks_of(data):
    return data.read_masks(data.cases[0])


def saved(folder, *pictures):
    return [save(folder / f"{number}.png", picture).name for number, picture in enumerate(pictures)]


@pytest.mark.parametrize("empty_palette", [(WHITE, RED), (WHITE,)])
def test_an_empty_tile_with_a_white_background_is_empty(tmp_path, empty_palette):
    names = saved(tmp_path, indexed(LEFT, WHITE, RED), indexed(NOTHING, *empty_palette))
    assert np.array_equal(load_masks(tmp_path, names)[1], [[LEFT], [NOTHING]])


def test_a_black_class_on_white_is_an_index_where_others_of_its_palette_are(tmp_path):
    names = saved(tmp_path, indexed(two(1, 2), WHITE, RED, BLACK), indexed(two(0, 2), WHITE, RED, BLACK))
    assert np.array_equal(load_masks(tmp_path, names)[1], [[LEFT, RIGHT], [NOTHING, RIGHT]])


def test_a_dark_grey_is_a_look_where_others_of_its_palette_are(tmp_path):
    palette = (BLACK, (40,) * 3, (200,) * 3)
    data, masks = load_masks(tmp_path, saved(tmp_path, indexed(two(1, 2), *palette), indexed(two(1, 0), *palette)))
    assert data.structures.names == ("value-40", "value-200")
    assert np.array_equal(masks, [[LEFT, RIGHT], [LEFT, NOTHING]])


@pytest.mark.parametrize("second", [indexed(RIGHT, BLACK, GREEN), indexed(RIGHT, BLACK, GREEN).convert("RGB")])
def test_colours_count_where_files_number_them_differently(tmp_path, second):
    data, masks = load_masks(tmp_path, saved(tmp_path, indexed(two(1, 2), BLACK, RED, GREEN), second))
    assert data.structures.names == ("colour-00c800", "colour-c80000")
    assert np.array_equal(masks, [[RIGHT, LEFT], [RIGHT, NOTHING]])


@pytest.mark.parametrize("others", [0, 20])
def test_a_thin_line_is_a_class_among_few_values_or_many(tmp_path, others):
    labels = np.zeros((48, 48), np.uint8)
    for number in range(others):
        labels[2 + number // 5 * 6 :, 2 + number % 5 * 8 :][:4, :4] = 10 * (number + 1)
    labels[30:44, 8:40], labels[32:42, 10:38] = 210, 250
    data, masks = load_masks(tmp_path, saved(tmp_path, labels))
    assert np.array_equal(masks[0, data.structures.names.index("value-210")], labels == 210)


def named_study(folder, lists, config=""):
    """`lists` has for each rater the file name, its text, and the picture."""
    rows = [["image", "mask", "rater"]]
    for rater, (name, text, picture) in lists.items():
        save(folder / rater / "SegmentationClass/1.png", picture)
        (folder / rater / name).write_text(text)
        rows.append(["image.png", f"{rater}/SegmentationClass/1.png", rater])
    save(folder / "image.png", noise())
    (folder / "dataset.toml").write_text(config)
    return write_csv(folder / "manifest.csv", rows)


BESIDE = "SegmentationClass/label_names.txt"
ANN = (BESIDE, "_background_\ncyst\nliver\n", indexed(two(2, 1), BLACK, RED, GREEN))


@pytest.mark.parametrize(
    "bob",
    [
        (BESIDE, "\ufeff_background_\r\nLiver \r\ncyst\r\n\r\n", indexed(two(1, 2), BLACK, RED, GREEN)),
        ("class_names.txt", "_background_\nliver\nspleen\ncyst", two(1, 3)),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncyst:200,0,0::\nliver:0,200,0::\n",
            indexed(two(1, 2), BLACK, GREEN, RED),
        ),
    ],
)
@pytest.mark.parametrize("config", ["", "[structures]\ncyst = [7]\nliver = [1]"])
def test_a_list_of_names_outweighs_the_values(tmp_path, bob, config):
    data = raterseg.load_dataset(named_study(tmp_path, {"ann": ANN, "bob": bob}, config))
    assert data.structures.names == ("cyst", "liver")
    assert np.array_equal(masks_of(data), [[RIGHT, LEFT]] * 2)


def test_a_name_that_a_raters_lists_lack_is_not_drawn(tmp_path):
    lists = {"ann": ANN, "bob": (BESIDE, "_background_\nliver", LEFT.astype(np.uint8))}
    with pytest.warns(RatersegWarning, match=r"not drawn: cyst by bob.*not_drawn = \[\]"):
        data = raterseg.load_dataset(named_study(tmp_path, lists))
    assert data.annotated(data.cases[0]).tolist() == [[True, True], [False, True]]
    assert np.array_equal(masks_of(data)[:, 1], [LEFT] * 2)
    data = raterseg.load_dataset(named_study(tmp_path, lists, "[raters.bob]\nnot_drawn = []"))
    assert data.annotated(data.cases[0]).all()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"imagej": True, "metadata": {"axes": "CYX", "Labels": ["disc", "cup"]}}, ("disc", "cup")),
        ({"ome": True, "metadata": {"axes": "CYX", "Channel": {"Name": ["disc", "cup"]}}}, ("disc", "cup")),
        ({}, ("channel-1", "channel-2")),
    ],
)
def test_a_channel_per_class_is_several_structures(tmp_path, options, names):
    tifffile.imwrite(tmp_path / "m.tif", grey(np.stack([disc(12), disc(5)])), **options)
    data, masks = load_masks(tmp_path, ["m.tif"])
    assert data.structures.names == names
    assert np.array_equal(masks.any(axis=0), [disc(12), disc(5)])


def test_the_background_of_a_one_hot_mask_is_no_structure(tmp_path):
    tifffile.imwrite(tmp_path / "m.tif", np.eye(4, dtype=np.uint8)[two(1, 3)])
    with pytest.warns(RatersegWarning, match="channel-1 is on wherever no other channel is"):
        data, masks = load_masks(tmp_path, ["m.tif"], '[spellings]\nliver = ["channel-2"]')
    assert data.structures.names == ("liver", "channel-3", "channel-4")
    assert np.array_equal(masks.any(axis=0), [LEFT, NOTHING, RIGHT])


def test_every_setting_is_written_as_it_was_read(tmp_path):
    config = parse_config(
        {
            "masks": {"only": ["GTV"], "segment_names": "{structure}_{rater}", "empty_rois": True},
            "spellings": {"GTV": ["gtv*"], "Parotid L": "parotis li."},
            "raters": {'Dr. "Zoë"': {"values": {"#ff0000": 1, "2": "#00ff00"}}, "bob": {"not_drawn": []}},
            "ratios": {"c/d": {"numerator": "cup", "denominator": "disc", "measure": "area"}},
        }
    )
    write_config(tmp_path / "dataset.toml", config)
    assert read_config(tmp_path / "dataset.toml") == config


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[raters.bob]\nnot_drawn = ["value2"]', "Unknown structure 'value2'"),
        ('[masks]\nonly = ["liver"]', "Unknown structure 'liver'"),
        ("[raters.bob]\nvalues = [1, 2]", "Give the rater's value first"),
        ('[raters]\nnot_drawn = ["x"]', "Give each a heading"),
        ('[spellings]\na = ["x"]\nb = ["X"]', "'X' stands for 'a' and for 'b'"),
    ],
)
def test_a_setting_that_fits_nothing_is_refused(tmp_path, config, message):
    with pytest.raises(RatersegError, match=message):
        raterseg.load_dataset(write_study(tmp_path, [{"bob": two(1, 2)}], config))


def test_settings_for_a_rater_without_masks_are_pointed_out(tmp_path):
    with pytest.warns(RatersegWarning, match="settings for bobb, which are not used.*Did you mean 'bob'"):
        raterseg.load_dataset(write_study(tmp_path, [{"bob": two(1, 2)}], "[raters.bobb]\nnot_drawn = []"))


def test_a_scans_manifest_names_the_channels_that_it_read(tmp_path):
    drawn = [[LEFT, NOTHING, NOTHING, RIGHT], [LEFT, RIGHT, NOTHING, NOTHING]]
    for number, channels in enumerate(drawn):
        save(tmp_path / f"in/images/{number}.png", noise(number))
        save(tmp_path / f"in/masks/{number}.png", grey(np.dstack(channels)))
    raterseg.scan(tmp_path / "in", tmp_path / "manifest.csv")
    assert np.array_equal([item.masks.any(axis=0) for item in raterseg.load_dataset(tmp_path)], drawn)


def test_an_empty_tile_that_has_lost_its_palette_is_empty(tmp_path):
    names = saved(tmp_path, indexed(LEFT, WHITE, RED), grey(~NOTHING))
    assert np.array_equal(load_masks(tmp_path, names)[1], [[LEFT], [NOTHING]])


def test_black_on_a_transparent_background_is_a_class_beside_another_colour_too(tmp_path):
    colours = np.array([BLACK, BLACK, RED], np.uint8)[two(1, 2)]
    names = saved(tmp_path, np.dstack([colours, two(255, 255)]), np.dstack([colours, two(255, 0)]))
    assert np.array_equal(load_masks(tmp_path, names)[1], [[LEFT, RIGHT], [LEFT, NOTHING]])


def test_a_faintly_painted_class_is_kept(tmp_path):
    colours = np.array([BLACK, RED, GREEN], np.uint8)[two(1, 2)]
    masks = load_masks(tmp_path, saved(tmp_path, np.dstack([colours, two(255, 100)])))[1]
    assert np.array_equal(masks, [[RIGHT, LEFT]])


@pytest.mark.parametrize(
    ("channels", "on"), [([LEFT, RIGHT], 1), ([LEFT, LEFT | RIGHT, NOTHING], 1), ([LEFT, NOTHING, NOTHING, RIGHT], 255)]
)
def test_classes_that_were_saved_as_colours_and_alpha_are_channels_in_every_file(tmp_path, channels, on):
    stored = np.dstack(channels) * np.uint8(on)
    data, masks = load_masks(tmp_path, saved(tmp_path, stored, 0 * stored))
    assert np.array_equal(masks[data.annotated(data.cases[0])], [*channels, *[NOTHING] * len(channels)])


def test_named_channels_go_by_their_names_whatever_the_case(tmp_path):
    for file, drawn in {"a.tif": {"liver": LEFT, "cyst": RIGHT}, "b.tif": {"Cyst": RIGHT, "Liver": LEFT}}.items():
        metadata = {"axes": "CYX", "Labels": list(drawn)}
        tifffile.imwrite(tmp_path / file, grey(np.stack(list(drawn.values()))), imagej=True, metadata=metadata)
    data, masks = load_masks(tmp_path, ["a.tif", "b.tif"])
    assert data.structures.names == ("liver", "cyst")
    assert np.array_equal(masks.any(axis=0), [LEFT, RIGHT])


def test_every_command_says_that_values_disagree(tmp_path, cli):
    study = write_study(tmp_path / "in", [{"ann": two(1, 0), "bob": two(2, 0)}])
    for rater, number in (("ann", 0), ("bob", 1)):
        (study / "masks" / rater).mkdir()
        (study / f"masks/0-{number}.png").rename(study / "masks" / rater / "0.png")
    (study / "manifest.csv").unlink()
    for command in (["scan"], ["audit", "-o", tmp_path / "audit"], ["fuse", "-o", tmp_path / "fused"]):
        assert "bob uses 2 where ann uses 1" in " ".join(cli(*command, study).err.split())
    for record in ("audit/report.html", "fused/provenance.json"):
        assert "bob uses 2 where ann uses 1" in (tmp_path / record).read_text(encoding="utf-8")
