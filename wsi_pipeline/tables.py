"""CSV files as people type them and as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import DataError
from .files import atomic

_SEPARATORS = ",;\t|"
_MAX_BYTES = 256 * 2**20
_EMPTY = {"", "na", "n/a", "nan", "null", "#n/a"}


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: dict[str, str]
    """By column name in lower case, with underscores for spaces and hyphens."""

    def text(self, column: str) -> str | None:
        value = self.cells.get(column, "")
        return None if value.casefold() in _EMPTY else value

    def required(self, column: str) -> str:
        if value := self.text(column):
            return value
        raise self.error(f"{column} is empty. Fill it in, or delete the row.")

    def number(self, column: str) -> float | None:
        if (value := self.text(column)) is None:
            return None
        try:
            number = float(value.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"{column} is {value!r}. Write a plain number, such as 0.25.")
        return number

    def path(self, column: str) -> Path | None:
        """Relative paths start at the table's folder."""
        value = self.text(column)
        if value and "://" in value:  # not quoted, since it may hold credentials
            raise self.error(f"its {column} cannot be an address. Download the file first.")
        return self.file.parent / Path(value.replace("\\", "/")).expanduser() if value else None

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.file}, line {self.line}: {problem}")


def read_table(path: Path, key: str) -> list[Row]:
    """The rows below the header, which is the first row that has a column named `key`."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise DataError(f"{path}: is larger than {_MAX_BYTES >> 20} MB. Split it.")
        text = path.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            header = next((names for row in reader if key in (names := _names(row))), None)
            if header:
                rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                return _rows(path, header, rows)
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: is not UTF-8 text. Save it as “CSV UTF-8”.") from error
    except (OSError, csv.Error) as error:
        raise DataError(f"{path}: cannot be read ({error}). Check the file.") from error
    raise DataError(f"{path}: has no header row with a column named {key!r}. Add one.")


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in row]


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> list[Row]:
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise DataError(f"{path}: has two columns named {twice!r}. Delete or rename one.")
    rows = []
    for line, cells in lines:
        if not any(cells) or _names(cells) == header:
            continue
        row = Row(path, line, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error("has more cells than the header. Quote values that hold a comma.")
        rows.append(row)
    return rows


def same_name(name: str) -> str:
    """Equal for names that a person, or a Mac's or Windows' file system, takes to be one."""
    return unicodedata.normalize("NFKC", name).casefold()


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(map(_inert, row) for row in (header, *rows))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
