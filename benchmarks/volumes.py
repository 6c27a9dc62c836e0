"""Score models, or another tool's masks, on a set of volumes.

    raterseg train DATA -o MODEL
    python benchmarks/volumes.py DATA MODEL [MODEL ...] [--predictions FOLDER]

The Dice is the consensus's with the voxels that at least half of the raters mark, over the volumes that have any.
"""

import argparse
import time
from statistics import fmean, median

import raterseg
from raterseg.core.crops import Crop
from raterseg.evaluation.evaluate import open_predictions
from raterseg.evaluation.sources.model_source import ModelSource
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.metrics.intervals import Estimate, estimate_mean


def text(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def print_dice(data: raterseg.Dataset, source: OutputSource) -> None:
    scores: dict[str, dict[str, float]] = {name: {} for name in data.structures.names}
    for case, outputs in zip(data.cases, source.outputs(data), strict=True):
        for drawn in data.structure_masks(case):
            target = Crop(drawn.masks.mean(axis=0) >= 0.5, drawn.box, case.shape)
            found = outputs.mask(0, source.structures.index(drawn.structure))
            if area := int(target.values.sum()):
                dice = 2 * found.overlap(target) / (area + int(found.values.sum()))
                scores[data.structures.names[drawn.structure]][case.name] = dice
    units = {case.name: case.unit for case in data.cases}
    means = {
        name: fmean(found) for name in units if (found := [each[name] for each in scores.values() if name in each])
    }
    for structure, values in (scores | {"mean": means}).items():
        if values:
            estimate = estimate_mean(list(values.values()), [units[name] for name in values])
            print(f"  Dice, {structure}: {text(estimate)} on {len(values)} volumes")


def print_scores(result: raterseg.Evaluation) -> None:
    for name, scores in result.structures.items():
        print(f"  {name}: GED {text(scores.ged)}, Mean Voting {text(scores.mean_voting)}")


def seconds_to_predict(model: raterseg.Model, data: raterseg.Dataset) -> float:
    """The median for one volume: reading it, and every output's masks and the uncertainty."""
    seconds = []
    for case in data.cases[:20]:
        started = time.perf_counter()
        prediction = model.predict(data.read_image(case))
        _ = prediction.consensus, prediction.uncertainty, list(prediction.variants.values())
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--predictions")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    data = raterseg.load_dataset(arguments.data)
    for folder in arguments.models:
        model = raterseg.load_model(folder)
        scored = data.with_cases(model.card.known.among(data, arguments.split))
        print(f"{folder}: {model!r}, {model.history[-1].step:,} steps")
        print_dice(scored, ModelSource(model, scored, 0))
        print_scores(raterseg.evaluate(model, scored, split="all"))
        print(f"  {seconds_to_predict(model, scored):.3f} s for a volume")
    if arguments.predictions:
        scored = data.subset(arguments.split)
        print(arguments.predictions)
        print_dice(scored, open_predictions(arguments.predictions, scored, None))
        print_scores(raterseg.evaluate_predictions(arguments.predictions, scored, split="all"))


if __name__ == "__main__":
    main()
