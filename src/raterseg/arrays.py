"""Names for the kinds of array that pass between packages.

Shapes use the same letters everywhere: B images, C channels, K structures, N masks, V variants,
M styles, S samples, H rows and W columns.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Shape = tuple[int, int]
