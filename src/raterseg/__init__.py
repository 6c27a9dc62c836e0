"""Segmentation from several raters: their consensus, each one's style, and the uncertainty.

The names here, with the arguments and attributes that their descriptions give, are the public interface. The rest of
the package may change. Each name is imported on first use, so work without a model never waits for torch.

```python
import raterseg

data = raterseg.load_dataset("study/")
audit = raterseg.audit_dataset(data)
raterseg.write_report(audit, "audit/")

model = raterseg.train(data, "model/", minutes=10)
result = model.predict("new.png")
print(result.consensus.shape, list(result.variants), result.uncertainty.max())

scores = raterseg.evaluate(model, data).structures["foreground"]
print(f"{scores.per_rater_dice:.3f}")
```

Wherever a data set or a model is taken, its path will do. Keyword arguments mean what the command's flags do. Bad
input raises `RatersegError`, whose message names the argument, and what is worth knowing about how input was read comes
as a `RatersegWarning`. The attributes of an `Audit`, an `Evaluation` and a `Comparison` are the keys of the JSON files
that `write_report` writes. A figure with an interval has `.value`, `.low` and `.high`.

Shapes use the same letters everywhere: B images, C channels, K structures, N masks, R raters, M styles, V variants
(the outputs for raters and styles) and S samples. `*spatial` is H rows and W columns, in a volume after D slices.

The examples assume `import numpy as np`, `import torch` and `import raterseg`. In them, `study/` is a data set whose
synthetic raters are called tight, loose, jagged and careless, and `model/` is a model that was trained on it.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
