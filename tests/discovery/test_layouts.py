"""Each folder is read exactly or asked about, and never misread."""

from collections import Counter

import numpy as np
import pytest

from tests.discovery.studies import Study, random_study


def each(path, role, names):
    return {path.replace("#", str(name)): role.replace("#", str(name)) for name in names}


# After the public data sets' own descriptions. A mask is `rater/structure/shape`.
READ = {
    "DRIVE": {
        "{split}/images/{n:02}_{split}.tif": "image",
        "{split}/1st_manual/{n:02}_manual1.gif": "1st//a",
        "{split}/2nd_manual/{n:02}_manual2.gif": "2nd//a",
        "{split}/mask/{n:02}_{split}_mask.gif": "view",
    },
    "HRF": {"images/{n:02}_dr.JPG": "image", "manual1/{n:02}_dr.tif": "//a", "mask/{n:02}_dr_mask.tif": "view"},
    "STARE": {"stare-images/im{n:04}.png": "image", **each("labels-#/im{n:04}.#.png", "#//a", ["ah", "vk"])},
    "IOSTAR": {
        "image/STAR {n:02}_OSC.jpg": "image",
        "GT/STAR {n:02}_OSC_GT.tif": "//a",
        "mask/STAR {n:02}_OSC_Mask.tif": "view",
    },
    "IDRiD": {
        "1. Original Images/a. Training Set/IDRiD_{n:02}.jpg": "image",
        "2. All Segmentation Groundtruths/a. Training Set/1. Microaneurysms/IDRiD_{n:02}_MA.tif": "/MA/b",
        "2. All Segmentation Groundtruths/a. Training Set/3. Hard Exudates/IDRiD_{n:02}_EX.tif": "/EX/c",
        "2. All Segmentation Groundtruths/a. Training Set/5. Optic Disc/IDRiD_{n:02}_OD.tif": "/OD/a",
    },
    "REFUGE, seven graders": {
        "{n:04}/{n:04}.jpg": "image",
        **each("{n:04}/{n:04}_seg_disc_#.png", "#/disc/a", "123"),
        "{n:04}/{n:04}_disc.bmp": "majority",
        **each("{n:04}/{n:04}_seg_cup_#.png", "#/cup/inner", "123"),
    },
    "Chaksu": {
        "1.0_Original_Fundus_Images/Bosch/Image{n}.jpg": "image",
        **each("3.0_Doctors_Annotations_Binary_OD_OC/Expert #/Bosch/Disc/Image{n}.png", "Expert #/Disc/a", "123"),
        **each("3.0_Doctors_Annotations_Binary_OD_OC/Expert #/Bosch/Cup/Image{n}.png", "Expert #/Cup/inner", "123"),
    },
    "Montgomery": {
        "CXR_png/MCUCXR_{n:04}_{odd}.png": "image",
        "ManualMask/leftMask/MCUCXR_{n:04}_{odd}.png": "/left/a",
        "ManualMask/rightMask/MCUCXR_{n:04}_{odd}.png": "/right/b",
    },
    "AxonDeepSeg": {
        "sub-{n}/micr/sub-{n}_SEM.png": "image",
        "derivatives/labels/sub-{n}/micr/sub-{n}_SEM_seg-axon-manual.png": "/axon/a",
        "derivatives/labels/sub-{n}/micr/sub-{n}_SEM_seg-myelin-manual.png": "/myelin/b",
        "derivatives/labels/sub-{n}/micr/sub-{n}_SEM_seg-axonmyelin-manual.png": "joined",
    },
    "deepflash": {
        "images/{n:04}.png": "image",
        **each("labels/expert_#/{n:04}_cFOS.png", "expert_#//a", "123"),
        "labels/est_GT/{n:04}_cFOS.png": "majority",
    },
    "Data Science Bowl": {"{hash}/images/{hash}.png": "image", **each("{hash}/masks/#{n}f{hash}.png", "//#+", "abc")},
    "Cell Tracking Challenge": {"0{odd}/t{n:03}.tif": "image", "0{odd}_GT/SEG/man_seg{n:03}.tif": "//a"},
    "LiTS": {"volume-{n}.nii": "image", "segmentation-{n}.nii": "//a"},
    "Synapse": {"img/img{n:04}.nii.gz": "image", "label/label{n:04}.nii.gz": "//a"},
    "SegTHOR": {"Patient_{n:02}/Patient_{n:02}.nii.gz": "image", "Patient_{n:02}/GT.nii.gz": "//a"},
    "ACDC": {
        "patient{n:03}/patient{n:03}_frame0{odd}.nii.gz": "image",
        "patient{n:03}/patient{n:03}_4d.nii.gz": "photo",
        "patient{n:03}/patient{n:03}_frame0{odd}_gt.nii.gz": "//a",
    },
    "AbdomenAtlas": {
        "BDMAP_{n:08}/ct.nii.gz": "image",
        "BDMAP_{n:08}/segmentations/liver.nii.gz": "/liver/a",
        "BDMAP_{n:08}/segmentations/postcava.nii.gz": "/postcava/b",
        "BDMAP_{n:08}/segmentations/kidney_left.nii.gz": "/kidney_left/c",
        "BDMAP_{n:08}/combined_labels.nii.gz": "joined",
    },
    "CURVAS": {"UKCHLL{n:03}/image.nii.gz": "image", **each("UKCHLL{n:03}/annotation_#.nii.gz", "#//a", "123")},
    "Spinal cord grey matter": {
        "site{odd}-sc{n:02}-image.nii.gz": "image",
        **each("site{odd}-sc{n:02}-mask-r#.nii.gz", "r#//a", "1234"),
    },
    "Gleason 2019": {
        "Train Imgs/slide00{odd}_core{n:03}.jpg": "image",
        **each("Maps#_T/slide00{odd}_core{n:03}_classimg_nonconvex.png", "Maps#//a", "134"),
    },
    "GlaS": {"{split}_{n}.bmp": "image", "{split}_{n}_anno.bmp": "//a"},
    "LGG": {
        "TCGA_CS_494{odd}/TCGA_CS_494{odd}_{n}.tif": "image",
        "TCGA_CS_494{odd}/TCGA_CS_494{odd}_{n}_mask.tif": "//a",
    },
    "CVC-ClinicDB": {"Original/{n}.png": "image", "Ground Truth/{n}.png": "//a"},
    "Ultrasound nerve": {"{odd}_{n}.tif": "image", "{odd}_{n}_mask.tif": "//a"},
    "MVTec": {"test/cut{odd}/{n:03}.png": "image", "ground_truth/cut{odd}/{n:03}_mask.png": "//a"},
    "Cityscapes": {
        "leftImg8bit/{split}/ulm/ulm_{n:06}_000019_leftImg8bit.png": "image",
        "gtFine/{split}/ulm/ulm_{n:06}_000019_gtFine_labelIds.png": "//a",
        "gtFine/{split}/ulm/ulm_{n:06}_000019_gtFine_color.png": "again",
    },
    "SUIM": {"images/d_r_{n}_.jpg": "image", "masks/d_r_{n}_.bmp": "//a"},
    "Weizmann": {"{hash}/src_color/{hash}.png": "image", **each("{hash}/human_seg/{hash}_#.png", "#//a", [7, 12, 20])},
    "previews among the masks": {"images/{n}.png": "image", "labels/{n}.png": "//a", "labels/{n}_vis.png": "preview"},
    "a rater without copies of the images": {"ann/{n}.png": "image", **each("#/{n}_mask.png", "#//a", ["ann", "bob"])},
    "a soft mean": {"x/{n}.png": "image", **each("#/{n}.png", "#//a", ["ann", "bob", "cy"]), "dee/{n}.png": "mean"},
    "a backup": {"x/{n}.png": "image", **each("#/{n}.png", "#//a", ["ann", "bob"]), "bob_backup/{n}.png": "again"},
    "thumbnails": {"x/{n}.png": "image", "y/{n}.png": "thumbnail", "z/{n}.png": "//a"},
    "raters in each split": {
        "{split}_images/{n}.png": "image",
        **each("{split}_masks/#/{n}.png", "#//a", ["ann", "bob"]),
    },
    "a folder for each structure, with the images again": {
        "p{n}/x.png": "image",
        "p{n}/stroma/roi.png": "/stroma/a",
        "p{n}/debris/roi.png": "/debris/b",
    },
}
ASKED = {
    "ISBI 2015": {
        **each("training{n:02}/preprocessed/training{n:02}_01_#_pp.nii.gz", "image", ["flair", "mprage", "t2"]),
        **each("training{n:02}/masks/training{n:02}_01_mask#.nii.gz", "#//a", "12"),
    },
    "BraTS": {
        **each("BraTS_{n:03}/BraTS_{n:03}_#.nii.gz", "image", ["t1", "t1ce", "t2", "flair"]),
        "BraTS_{n:03}/BraTS_{n:03}_seg.nii.gz": "//a",
    },
    "sequences and raters with the same numbers": {
        **each("case{n}/t#.nii.gz", "image", "12"),
        **each("case{n}/seg#.nii.gz", "#//a", "12"),
    },
    "MSSEG": {
        "Patient_{n:02}/Preprocessed_Data/FLAIR_preprocessed.nii.gz": "image",
        **each("Patient_{n:02}/Masks/ManualSegmentation_#.nii.gz", "#//a", "123"),
        "Patient_{n:02}/Masks/Consensus.nii.gz": "majority",
        "Patient_{n:02}/Masks/Brain_Mask.nii.gz": "around",
    },
    "ignored regions": {
        "images/{n:04}.png": "image",
        **each("labels/expert_#/{n:04}_cell.png", "expert_#//a", "678"),
        "ignored_regions/{n:04}_ignore.png": "elsewhere",
    },
    "a consensus by discussion": {
        "images/{n}.png": "image",
        **each("masks/#/{n}.png", "#//a", ["ann", "bob"]),
        "masks/consensus/{n}.png": "another",
    },
    "a margin": {"p{n}/mr.png": "image", "p{n}/roi.png": "//a", "p{n}/roi_3mm.png": "margin"},
    "a model's masks": {"images/{n}.png": "image", "masks/{n}.png": "//a", "predictions/{n}.png": "another"},
    "BUSI": {"benign ({n}).png": "image", "benign ({n})_mask.png": "//a+", "benign ({n})_mask_1.png": "//b+"},
    "Drishti-GS": {
        "Images/drishtiGS_{n:03}.png": "image",
        "GT/drishtiGS_{n:03}/SoftMap/drishtiGS_{n:03}_ODseg.png": "/OD/a",
        "GT/drishtiGS_{n:03}/SoftMap/drishtiGS_{n:03}_OCseg.png": "/OC/inner",
    },
    "two rounds": {
        "images/{n}.png": "image",
        **{f"round{at}/{x}/{{n}}.png": f"{x}//a" for at in "12" for x in ("ann", "bob")},
    },
    "thyroid, without images": {
        **each("reviewed_masks_#/capsule/{n}_IM-000{n}-005{n}_anon.png", "#/capsule/a", "12"),
        **each("reviewed_masks_#/regions/{n}_IM-000{n}-005{n}_anon.png", "#/regions/inner", "12"),
    },
    "numbered raters, without images": each("#/{hash}.png", "#//a", "12"),
    "CHASE, without images": each("Image_{n:02}L_#HO.png", "#//a", ["1st", "2nd"]),
}


def outcome(folder, files):
    study = Study(folder, np.random.default_rng(0))
    for n, name in enumerate(("kqzt", "wbxe", "hfjm", "rdcv"), start=1):
        study.case(files, n=n, odd=n % 2 + 1, hash=name, split=("training", "test")[n % 2])
    return study.outcome()


@pytest.mark.parametrize("name", READ)
def test_read_without_a_flag(tmp_path, name):
    assert outcome(tmp_path, READ[name]) == "read"


@pytest.mark.parametrize("name", ASKED)
def test_asked_about_with_the_right_reading_first(tmp_path, name):
    assert outcome(tmp_path, ASKED[name]) == "asked"


def test_generated_folders_are_never_misread(tmp_path):
    outcomes = {seed: random_study(tmp_path / str(seed), seed).outcome() for seed in range(40)}
    assert [seed for seed, found in outcomes.items() if found == "misread"] == []
    assert Counter(outcomes.values())["read"] > 25
