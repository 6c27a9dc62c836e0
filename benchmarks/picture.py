"""Draw the README's picture: three raters' masks of a test image, above the model's output for each.

python benchmarks/picture.py MODEL DATA docs/raters.png

It shows the first test image, around the place where the raters mark most.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import raterseg

SHAPE = (210, 340)
COLOURS = ("#f0e442", "#56b4e9", "#ff8f5a")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=raterseg.load_model)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("output")
    given = parser.parse_args()
    item = given.data.subset("test")[0]
    masks, prediction = item.masks[:, 0], given.model.predict(item.image)
    density = ndimage.uniform_filter(masks.mean(axis=0), SHAPE, mode="constant")
    centre = np.unravel_index(density.argmax(), density.shape)
    box = tuple(slice(start := max(at - side // 2, 0), start + side) for at, side in zip(centre, SHAPE, strict=True))
    by_area = np.argsort(masks.sum(axis=(1, 2)))
    figure, shades = Figure((10, 4.7), layout="constrained"), item.image.values[0][box]
    shown = by_area[[0, len(by_area) // 2, -1]]
    for column, row, colour in zip(figure.subplots(2, 3).T, shown, COLOURS, strict=True):
        name = item.raters[row]
        both = {f"{name} drew": masks[row], f"The model, as {name}": prediction.masks(name)[0]}
        for axes, (title, mask) in zip(column, both.items(), strict=True):
            axes.imshow(shades, cmap="gray", vmax=np.percentile(shades, 99.7))
            axes.contour(mask[box], [0.5], colors=colour, linewidths=1.1)
            axes.set_title(f"{title}: {ndimage.label(mask[box])[1]} objects", fontsize=11)
            axes.set_axis_off()
    figure.savefig(given.output, dpi=100)


if __name__ == "__main__":
    main()
