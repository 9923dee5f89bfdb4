"""The one place where a format chooses a writer, for every command."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import msgspec

from traceutil.errors import InputError
from traceutil.report.tables import Page, to_csv, to_markdown
from traceutil.report.terminal import to_terminal
from traceutil.results import document as doc

_CHUNK_PARTS = 50_000


@dataclass(frozen=True)
class Report:
    """What a command has to say. Only the form that is asked for is made."""

    page: Callable[[bool], Page]  # given True if it will be passed on, without stderr beside it
    json: Callable[[], Iterable[str]]
    csv: Callable[[], Iterable[str]]
    html: Callable[[], str] | None = None
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()  # what every form but CSV says by itself

    def written(self, form: str, width: int = 80, colour: bool = False) -> Iterable[str]:
        match form:
            case "table":
                return [to_terminal(self.page(False), width, colour)]
            case "markdown":
                return [to_markdown(self.page(True))]
            case "json":
                return self.json()
            case "csv":
                return self.csv()
            case "html" if self.html:
                return [self.html()]
        others = "csv, markdown or html" if self.html else "csv or markdown"
        raise InputError(f"This result has no format {form!r}. Use table, json, {others}.")

    def shown_alone(self) -> str:
        """The table with its warnings, for a prompt or a notebook."""
        return to_terminal(self.page(True), 80, False)

    def messages(self, form: str) -> list[str]:
        """For stderr."""
        return [*self.warnings, *(self.remarks if form == "csv" else ())]


def to_json(value: object) -> str:
    return "".join(json_chunks(value))


def json_chunks(value: object) -> Iterator[str]:
    """ASCII only, so that no name can carry a control code to a terminal or break an encoding."""
    import json

    def plain(part: object) -> object:
        # One level at a time, so that a long list is never copied whole.
        if isinstance(part, doc.Document):
            return msgspec.structs.asdict(part)
        return msgspec.to_builtins(part)

    parts = json.JSONEncoder(indent=2, default=plain).iterencode(value)
    while chunk := "".join(islice(parts, _CHUNK_PARTS)):
        yield chunk.replace("\x7f", "\\u007f")
    yield "\n"


def records_csv(records: Sequence[doc.Record], kind: type[doc.Record]) -> str:
    names = [name for name in kind.__struct_fields__ if name not in ("rows", "places")]
    rows = ([_cell(getattr(record, name)) for name in names] for record in records)
    return to_csv(names, rows)


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" for key, each in value.items())
    return " ".join(map(str, value)) if isinstance(value, list) else value
