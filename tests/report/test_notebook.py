"""Results as a notebook shows them."""

import numpy as np

import raterseg
from tests.helpers import disc, noise

NAME = "<script>alert(1)</script>"


def test_results_are_short_as_text_and_show_findings_and_pictures(tmp_path):
    cases = [{NAME: disc(radius), "b": disc(radius + 1), "c": disc(radius + 2)} for radius in range(8, 14)]
    cases[0][NAME] = np.zeros_like(disc())
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(6)], cases, splits=["test"] * 4 + ["train"] * 2)
    masks = {item.name: disc(10) for item in data}
    for result, finding in (
        (raterseg.audit_dataset(data), "Two masks of the same image agree"),
        (raterseg.evaluate_predictions(masks, data), "The worst case is"),
        (raterseg.compare(data, tmp_path, predictions={"x": masks, "y": masks}, verbose=False), "No clear winner"),
    ):
        assert repr(result).startswith(f"<{type(result).__name__} of ")
        assert len(repr(result)) < 200
        page = result._repr_html_()
        assert finding in page
        assert "data:image/jpeg" in page
        assert "&lt;script&gt;" in page
        assert "<script" not in page
