"""A fix, which is only offered where every place that it names is known."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import cleandoc

from triage.explain.places import Place
from triage.names import listed

Part = Place | Sequence[Place] | str

_PLACEHOLDER = re.compile(r"\$\{(\w+):([^}]*)\}")  # `${lock:mutex}`: a name, and its default
_INDEFINITE = re.compile(r"^an? (?=[\w -]*(?:mutex|lock)$)")  # the summary has introduced it
_CODE = re.compile(r"[\w.:>-]{1,40}")


class Fix:
    """`Fix("in {taker}, release {lock} first.", taker=place, lock="a")`. The text is ours alone."""

    def __init__(self, text: str, /, **parts: Part) -> None:
        self._text, self._parts = text, parts
        self._for_example: dict[str, Part] = {}
        self._culprit: Place | None = None
        self._meanwhile: Fix | None = None

    def blaming(self, culprit: Place, meanwhile: "Fix | None" = None) -> "Fix":
        """Says that the fault is there. If that is a library's, `meanwhile` is the way round."""
        self._culprit, self._meanwhile = culprit, meanwhile
        return self

    def also_naming(self, **places: Place) -> "Fix":
        """Adds places that only the example uses, so that they need not be known."""
        self._for_example |= places
        return self

    @property
    def unknown_place(self) -> Place | None:
        """Python's own code is no place for the user to change, unless it is blamed."""
        for place in self._places():
            if not place.is_known:
                return place
            if place.library and place.library.is_python and self._culprit is None:
                return replace(place, to_find_it="The stacks do not show where in your code.")
        return None

    @property
    def names(self) -> Mapping[str, str]:
        """The functions that it names, for an example to use."""
        places = (
            (key, part)
            for key, part in (self._parts | self._for_example).items()
            if isinstance(part, Place)
        )
        return {
            key: re.split(r"::|\.", place.function)[-1] for key, place in places if place.function
        }

    def in_words(self, is_sure: bool) -> str:
        change = self._change()
        if self._culprit is None or (library := self._culprit.library) is None:
            return change + self._whose_code()
        text = f"the fault is in {library}. Look for a newer release, or report this change:"
        if not is_sure:
            text = f"look for a release that mends {library}, or report this change:"
        if self._meanwhile and self._meanwhile.unknown_place is None:
            return f"{text} {change} Until then, {self._meanwhile._change()}"
        return f"{text} {change}"

    def _change(self) -> str:
        return self._text.format_map({key: self._words(part) for key, part in self._parts.items()})

    def _words(self, part: Part) -> str:
        if isinstance(part, str):
            return _INDEFINITE.sub("that ", part)
        if not isinstance(part, Place):
            return listed(part)
        files = {each.location.partition(":")[0] for each in self._places() if each == part}
        return f"{part} ({part.location})" if len(files - {""}) > 1 else str(part)

    def _whose_code(self) -> str:
        first = next(self._places(), None)
        return (
            f" {first} is in {first.library}." if first and first.function and first.library else ""
        )

    def _places(self) -> Iterator[Place]:
        for part in self._parts.values():
            if isinstance(part, Place):
                yield part
            elif not isinstance(part, str):
                yield from part


def filled_in(example: str, names: Mapping[str, str]) -> str:
    """Puts the case's own names into an example, where they can stand in code."""

    def name(placeholder: re.Match[str]) -> str:
        own = names.get(placeholder[1], "")
        return own if _CODE.fullmatch(own) else placeholder[2]

    return _PLACEHOLDER.sub(name, cleandoc(example))
