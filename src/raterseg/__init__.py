"""Segmentation from several raters: their consensus, each one's style, and the uncertainty.

`__init__.pyi` lists the public interface. Each name is imported on first use, so that work without a model never
waits for torch.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
