"""The layout of HistFactory's JSON: its keys and their types. The model that is built from it checks the values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from mixinfer.support.validation import one_of

VERSION = "1.0.0"  # of pyhf's schema
Form = TypeVar("Form")
Coordinate = int | Annotated[float, Meta(gt=-1e300, lt=1e300)] | str  # the bounds keep out NaN and infinity


class _NormSysData(Struct):
    lo: float
    hi: float


class _HistoSysData(Struct):
    lo_data: list[float]
    hi_data: list[float]


_DATA: dict[str, Any] = {"histosys": _HistoSysData, "normsys": _NormSysData, "staterror": list[float]}
_DATA |= {"shapesys": list[float], "normfactor": Any, "lumi": Any, "shapefactor": Any}


class _ModifierEntry(Struct):
    name: str
    type: str
    data: Any = None

    def __post_init__(self) -> None:
        form = _DATA[self.type if self.type in _DATA else one_of(self.type, _DATA, "modifier type")]
        try:
            msgspec.convert(self.data, form)
        except msgspec.ValidationError as error:
            raise ValueError(f"The data of the {self.type} {self.name!r}: {error}") from None


class _Named(Struct):
    name: str


class _Counts(_Named):
    data: list[float]


class _SampleEntry(_Counts):
    modifiers: list[_ModifierEntry]


class _ChannelEntry(_Named):
    samples: list[_SampleEntry]


class _Config(Struct):
    poi: str = ""  # a background on its own may have none
    parameters: list[_Named] = []


class _Measurement(_Named):
    config: _Config


class WorkspaceLayout(Struct):
    channels: list[_ChannelEntry]
    measurements: Annotated[list[_Measurement], Meta(min_length=1)]
    observations: list[_Counts]
    version: str = VERSION

    def __post_init__(self) -> None:
        one_of(self.version, [VERSION], "workspace version")


class PatchOperation(Struct):
    op: str
    path: str
    source: str = field(default="", name="from")


class _PatchLabel(Struct):
    name: str
    values: tuple[Coordinate, ...]


class _PatchEntry(Struct, Generic[Form]):
    metadata: _PatchLabel
    patch: Form


class _PatchSetLabel(Struct):
    labels: tuple[str, ...] = ()
    digests: dict[Literal["sha256", "md5"], str] = {}  # of the workspace that the patches were made for


class PatchSetLayout(Struct, Generic[Form]):
    """Each patch has the given form."""

    metadata: _PatchSetLabel
    patches: list[_PatchEntry[Form]]


def laid_out(content: Any, layout: type[Form], what: str) -> Form:
    """Parsed JSON in that layout; or an error that says where it departs from it."""
    try:
        return msgspec.convert(content, layout)
    except msgspec.ValidationError as error:
        raise ValueError(f"This is no HistFactory {what}. {str(error).replace('`$.', '`')}.") from None


def plain(given: Any) -> Any:
    """A copy of a workspace or patch that was built in Python, with lists and numbers in place of NumPy's."""

    def converted(value: Any) -> Any:
        if not (isinstance(value, Mapping) or hasattr(value, "tolist")):
            raise ValueError(f"A workspace holds only dictionaries, lists, numbers and text, not {value!r:.60}.")
        return dict(value) if isinstance(value, Mapping) else value.tolist()

    return msgspec.to_builtins(given, enc_hook=converted)
