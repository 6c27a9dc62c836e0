"""Compare the CPU time of reading folders without a manifest with another checkout's, as `reading.py` does.

    python benchmarks/layouts.py OLD_CHECKOUT/src [--images 2000]

It generates a folder of each usual kind, with three raters.
"""

import argparse
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from reading import compare

RATERS = ("ann", "bob", "cy")
SIDE = 64
MASK_LAYOUTS = {
    "folder per rater": ("images/{case}.png", "masks/{rater}/{case}.png"),
    "folder per case": ("{case}/image.png", "{case}/{rater}.png"),
    "rater suffix": ("{case}.png", "{case}_{rater}.png"),
}


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def exports(names: list[str]) -> dict[str, dict[str, str]]:
    """Each tool's files, with one outline of 40 points by each rater on each image."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring = (32 + 20 * np.column_stack([np.cos(angles), np.sin(angles)])).round(2)
    size = {"width": SIDE, "height": SIDE}
    coco = {
        "images": [{"id": n, "file_name": name, **size} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "segmentation": [ring.ravel().tolist()]} for n in range(len(names))
        ],
    }
    polygon = f'<polygon label="cell" points="{";".join(f"{x},{y}" for x, y in ring)}"/>'
    cvat = "".join(f'<image name="{name}" width="{SIDE}" height="{SIDE}">{polygon}</image>' for name in names)
    region = {"type": "polygonlabels", "to_name": "image", "original_width": SIDE, "original_height": SIDE}
    value = {"points": ring.tolist(), "polygonlabels": ["cell"]}
    annotations = [{"completed_by": n, "result": [{**region, "value": value}]} for n in range(len(RATERS))]
    tasks = [{"data": {"image": f"/data/upload/1/0f3a9c1e-{name}"}, "annotations": annotations} for name in names]
    return {
        "COCO": {f"{rater}.json": json.dumps(coco) for rater in RATERS},
        "CVAT": {f"{rater}.xml": f"<annotations>{cvat}</annotations>" for rater in RATERS},
        "Label Studio": {"export.json": json.dumps(tasks)},
    }


def write_folders(root: Path, count: int) -> list[Path]:
    image = png(np.random.default_rng(0).integers(0, 256, (SIDE, SIDE), np.uint8))
    mask = png(np.pad(np.full((SIDE // 2,) * 2, 255, np.uint8), SIDE // 4))
    cases = [f"case{number:05}" for number in range(count)]
    for kind, (images, masks) in MASK_LAYOUTS.items():
        for case in cases:
            write(root / kind / images.format(case=case), image)
            for rater in RATERS:
                write(root / kind / masks.format(case=case, rater=rater), mask)
    for tool, files in exports([f"{case}.png" for case in cases]).items():
        for case in cases:
            write(root / tool / f"images/{case}.png", image)
        for name, text in files.items():
            write(root / tool / name, text.encode())
    return sorted(root.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="The src folder of the checkout to compare with.")
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        for folder in write_folders(Path(root), arguments.images):
            compare(arguments.other, str(folder), arguments.runs)


if __name__ == "__main__":
    main()
