"""A prism model's scores as it is, and without one of the adjustments that follow its network.

python benchmarks/adjustments.py MODEL DATA levelling
"""

import argparse
from dataclasses import replace

import raterseg
from raterseg.comparison.scores import RunScores
from raterseg.comparison.summary import method_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=raterseg.load_model)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("option", choices=["levelling", "blend_styles", "fit_raters"])
    parser.add_argument("--split", default="val")
    arguments = parser.parse_args()
    network, runs = arguments.model.network, []
    for is_on in (True, False):
        network.options = replace(network.options, **{arguments.option: is_on})
        result = raterseg.evaluate(arguments.model, arguments.data, split=arguments.split)
        runs.append({0: [RunScores.of(result, parameters=0)]})
    for structure in arguments.data.structures.names:
        for measure, figure in method_scores(*runs, structure).measures.items():
            print(f"{structure}, {measure}: {figure.mean.value:.3f}, of which it makes {figure.difference:+.4f}")


if __name__ == "__main__":
    main()
