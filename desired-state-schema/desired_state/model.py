"""What all models of the state repository share."""

from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

Subclass = TypeVar("Subclass", bound="Model")


class Blank(str):
    """An unquoted `null`, `~` or nothing at all: absent as a field, but text as a value in `env`."""


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        # An error's text reaches logs and pull requests, and the input may be a secret.
        hide_input_in_errors=True,
    )

    never_blank: ClassVar[frozenset[str]] = frozenset()
    """Fields whose default could open or start what the writer meant to close."""

    @model_validator(mode="before")
    @classmethod
    def _without_absent_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given

        if_none, if_blank = _may_be_absent(cls)
        return {
            key: value
            for key, value in given.items()
            if not (key in if_none if value is None else isinstance(value, Blank) and key in if_blank)
        }

    @classmethod
    def spellings(cls) -> list[str]:
        """The fields as a file spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    def changed(self, **fields: Any) -> Self:
        """A validated copy. None puts a field back to its default."""
        return self.model_validate(self.__dict__ | fields)

    def narrowed(self, kind: type[Subclass], **fields: Any) -> Subclass:
        """A copy as a subclass. It is not validated, which would take several times as long."""
        copy = kind.__new__(kind)
        copy.__setstate__(self.__getstate__() | {"__dict__": self.__dict__ | fields})
        return copy

    def __eq__(self, other: object) -> bool:
        """By value alone, so that a narrowed copy equals the same values read from a file."""
        return isinstance(other, Model) and self.__dict__ == other.__dict__


@cache
def _may_be_absent(kind: type[Model]) -> tuple[set[str], set[str]]:
    """The keys that count as left out when their value is None, and when it is blank."""
    return {*kind.spellings(), *kind.model_fields}, set(kind.spellings()) - kind.never_blank


def _version(given: object) -> int:
    if str(given) not in ("1", "1.0"):
        raise ValueError("this release of Trueup reads version 1 only")
    return 1


class Document(Model):
    """A whole file."""

    version: Annotated[Literal[1], BeforeValidator(_version)] = 1
    """The version of the file format."""
