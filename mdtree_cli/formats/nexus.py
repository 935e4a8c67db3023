"""The syntax that NEXUS and Newick share: comments, quotes, statements and blocks.

Every repetition in these patterns is possessive, which keeps them linear on any input.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mdtree_cli.errors import InputError
from mdtree_cli.formats.limits import MAX_COMMENT_DEPTH

COMMENT = r"\[[^\[\]]*+\]"
for _ in range(MAX_COMMENT_DEPTH - 1):
    COMMENT = rf"\[(?:[^\[\]]++|{COMMENT})*+\]"

# A quote opens only at the start of a word, so an unquoted O'Brien or 5'UTR is one plain word.
# That is checked after the quote, because a search skips quickly to a literal first character.
_OPENS = r"(?<![^\s(),;=*\]].)"
QUOTED = rf"""'{_OPENS}(?:[^']++|'')*+'|"{_OPENS}[^"]*+\""""

_STATEMENT = re.compile(rf"""(?:[^;\['"]++|{COMMENT}|{QUOTED}|['"](?!{_OPENS}))*+""")
_COMMENT = re.compile(COMMENT)
_QUOTED_OR_COMMENT = re.compile(rf"{QUOTED}|{COMMENT}")
_WORD = re.compile(rf"{QUOTED}|\S++")
_KEYWORD = re.compile(r"\s*+([A-Za-z]*+)")
_FIRST_CONTENT = re.compile(rf"(?:\s++|{COMMENT})*+")
_NEXUS_START = re.compile(r"#\s?nexus|begin\s", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"((?:{QUOTED}|\([^()]*+\)|[^=(])*+)=")


class Statement(NamedTuple):
    """The text up to a semicolon, or up to the end of a file that lacks its last one."""

    raw: str
    text: str  # without comments
    finished: bool


class Command(NamedTuple):
    """A statement in a block. Each block starts with the command `begin`."""

    block: str  # in lower case
    keyword: str  # in lower case
    arguments: str
    statement: Statement


def content_start(text: str) -> int:
    """Where the first thing that is neither space nor a comment begins."""
    return _end_of(_FIRST_CONTENT, text, 0)


def is_nexus(text: str) -> bool:
    return _NEXUS_START.match(text, content_start(text)) is not None


def statements(text: str) -> Iterator[Statement]:
    start = 0
    while start < len(text):
        end = _statement_end(text, start)
        finished = text.startswith(";", end)
        # A file that is still being written may stop inside its last comment or quote.
        if not finished and text.find(";", end) >= 0:
            line = text.count("\n", 0, end) + 1
            if text[end] != "[":
                raise InputError(f"the quote on line {line} is never closed")
            raise InputError(
                f"the comment on line {line} is never closed, "
                f"or nests more than {MAX_COMMENT_DEPTH} deep"
            )
        raw = text[start:end]
        yield Statement(raw, _without_comments(raw), finished)
        if not finished:
            return
        start = end + 1


def commands(text: str) -> Iterator[Command]:
    """The commands of a NEXUS file. Text between blocks is skipped, and END may be missing."""
    block = ""
    for statement in statements(text):
        split = _end_of(_KEYWORD, statement.text, 0)
        keyword, arguments = statement.text[:split].strip().lower(), statement.text[split:]
        if not block or keyword in ("", "begin", "end", "endblock"):
            last_words = statement.text.lower().split()[-2:]
            if len(last_words) == 2 and last_words[0] == "begin":
                block = last_words[1]
                yield Command(block, "begin", "", statement)
                continue
        if keyword in ("end", "endblock"):
            block = ""
        if block and statement.text.strip():
            yield Command(block, keyword, arguments, statement)


def unquote(word: str) -> str:
    if len(word) < 2 or word[0] != word[-1] or word[0] not in "'\"":
        return word
    return word[1:-1].replace("''", "'") if word[0] == "'" else word[1:-1]


def words(text: str) -> list[str]:
    """The words of a text, with any quotes still on."""
    return _WORD.findall(text)


def split_first_word(line: str) -> tuple[str, str]:
    """The first word, unquoted, and the rest of a line that is not blank."""
    line = line.lstrip()
    end = _end_of(_WORD, line, 0)
    return unquote(line[:end]), line[end:]


def split_assignment(arguments: str) -> tuple[str, str] | None:
    """The two sides of the first `=` that lies outside quotes and parentheses."""
    match = _ASSIGNMENT.match(arguments)
    return (match[1].strip(), arguments[match.end() :]) if match else None


def _statement_end(text: str, start: int) -> int:
    """Most of a tree lies after its last comment or quote, and needs only a quick search."""
    end = text.find(";", start)
    if end >= 0:
        plain_from = max(text.rfind(mark, start, end) for mark in "[]'\"") + 1
        if _STATEMENT.fullmatch(text, start, max(plain_from, start)):
            return end
    return _end_of(_STATEMENT, text, start)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _without_comments(text: str) -> str:
    if "[" not in text:
        return text
    if "'" in text or '"' in text:
        return _QUOTED_OR_COMMENT.sub(lambda match: "" if match[0][0] == "[" else match[0], text)
    stop = text.rfind("]") + 1
    return _COMMENT.sub("", text[:stop]) + text[stop:]
