"""Results as pandas data frames."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from raterseg.core.errors import RatersegError, unknown

if TYPE_CHECKING:
    from pandas import DataFrame


def data_frame(tables: Mapping[str, Iterable[Mapping[str, object]]], name: str) -> "DataFrame":
    """The table of that name. What is blank in a CSV file is a missing value."""
    if (key := name.removesuffix(".csv")) not in tables:
        raise unknown("table", name, tables)
    try:
        import pandas
    except ImportError as error:
        raise RatersegError("Data frames need pandas. Install it with: pip install pandas") from error
    return pandas.DataFrame(
        [{column: None if cell == "" else cell for column, cell in row.items()} for row in tables[key]]
    )
