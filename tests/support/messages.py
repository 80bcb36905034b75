"""Finds the English messages that a page can show, by reading the source.

Every string of two words or more counts, wherever it stands, unless its module or its use says otherwise.
So a message is found however many variables, exceptions and records it passes through.
"""

import ast
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from pydantic_core._pydantic_core import list_all_errors

ROOT = Path(__file__).parents[2]
PACKAGES = ("desired-state-schema/desired_state", "gateway", "reconciler")

WITHOUT_PAGES = re.compile(
    r"""
    .*/(migrations|kit)/ | .*settings\.py
    | gateway/(approvals/(?!dingtalk/(linking|client)|upstream)|backup|broker|cli|doctor|door)
    | gateway/(__main__|git/|forges/wire|install/|mcp/)
    | gateway/(notices|observability|webhooks|leadership|app\.py|core/(dumps|formats)|rest/openapi)
    | gateway/(forges/gitea/(setup|hooks)|proposals/wording|actions/(pushes|page_faults))
    | gateway/identity/(scim|oauth/(exchange|endpoints))
    | reconciler/(wiring|egress/(?!image_)|ledger/events|databases/statements|volumes/pool_|system/home)
    | reconciler/packages/(index|cyclonedx)
    | reconciler/stacks/(node/(programs|mending)|python/(installer|venv))
    | desired-state-schema/desired_state/json_schema
    """,
    re.VERBOSE,
)
"""Modules that speak only to agents, to Git, to a terminal or in mail, or that have their own Chinese."""

NOT_FOR_READERS = re.compile(
    r"(log|re|re2)\.\w+|.*\.(startswith|endswith|removeprefix|removesuffix|partition|split|replace|strftime)"
    r"|Edit|Change|Field|Argument|Declared|RuntimeError|TypeError|AssertionError|WithJsonSchema"
)
"""Calls whose strings are logs, patterns, commits' subjects, schemas and bugs."""

WORDS = re.compile(r"(?:^|[ (])(?:[A-Za-z][a-z']+|[A-Z]{2,})(?=[ ,.:;?)]|$)")
CODE = re.compile(
    r"^\s*(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|PRAGMA|WITH|BEGIN|AND|WHERE|ORDER|exec|export)\b"
    r"|^#|^<!--| \| \w+$|\S\s*\n\s*\S|\\[\w.]|\(\?|\[\^|\w\|\w|[^/]\(\.\*\)"
)
"""SQL, scripts, markup, type annotations and regular expressions."""
FORMAT_FIELD = re.compile(r"\{\w*(?:![rs])?\}")

FIELD_ERRORS = re.compile(
    r"missing$|extra_forbidden|json_invalid|literal_error|enum|model_type|(greater|less)_than|too_(short|long)"
    r"|string_(type|too|pattern|unicode)|(int|float|bool)_(type|parsing$|from)|(list|tuple|dict)_type"
    r"|finite_number|date(time)?_(type|parsing|from_date(time)?_parsing)"
)
"""The kinds of pydantic's errors that the models' fields can have."""


def strings() -> Iterator[tuple[str, str]]:
    """Each string that could reach a page, with `{}` for its values, and where it stands."""
    for package in PACKAGES:
        for file in sorted((ROOT / package).rglob("*.py")):
            path = file.relative_to(ROOT).as_posix()
            if not WITHOUT_PAGES.match(path):
                yield from ((text, path) for text in strings_in(file.read_text("utf-8")))

    yield from ((text, "pydantic") for text in _field_errors())


def _field_errors() -> Iterator[str]:
    for error in (each for each in list_all_errors() if FIELD_ERRORS.match(each["type"])):
        templates = filter(None, (error.get("message_template_json"), error["message_template_python"]))
        for template, plural, kind in product(templates, ("", "s"), ("List", "Tuple", "Dictionary")):
            text = template.replace("{expected_plural}", plural).replace("{field_type}", kind)
            yield FORMAT_FIELD.sub("{}", text)


def strings_in(source: str) -> Iterator[str]:
    return (re.sub(r"(\{\})+", "{}", text) for text in _strings(ast.parse(source)))


def is_message(text: str) -> bool:
    return " " in text.strip() and bool(WORDS.search(text)) and not CODE.search(text)


def _strings(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Expr(ast.Constant()) | ast.Compare() | ast.Assert() | ast.MatchValue():
            return
        case ast.Call(function) if NOT_FOR_READERS.fullmatch(ast.unparse(function)):
            yield from _strings(function)
        case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp(op=ast.Add()):
            values: list[ast.AST] = []
            yield from _forms(node, values)
            for value in values:
                yield from _strings(value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


def _forms(node: ast.AST, values: list[ast.AST]) -> list[str]:
    """The texts that an expression can give, one for each choice. What it fills in is added to `values`."""
    match node:
        case ast.Constant(str(text)):
            return [FORMAT_FIELD.sub("{}", text)]
        case ast.FormattedValue(value):
            return _forms(value, values)
        case ast.IfExp(_, one, other):
            return _forms(one, values) + _forms(other, values)
        case ast.BoolOp(ast.Or(), choices):
            return [form for choice in choices for form in _forms(choice, values)]
        case ast.BinOp(ast.Constant(str(text)), ast.Mult()):
            return ["", text]
        case ast.JoinedStr(parts):
            return ["".join(each) for each in product(*(_forms(part, values) for part in parts))]
        case ast.BinOp(left, ast.Add(), right):
            return ["".join(each) for each in product(_forms(left, values), _forms(right, values))]
        case _:
            values.append(node)
            return ["{}"]
