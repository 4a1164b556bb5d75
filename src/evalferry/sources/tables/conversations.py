"""A table's inputs: plain prompts, chat messages in a cell, and prompts with their responses."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from evalferry.diagnostics import plural, show, warn
from evalferry.files.columns import RawTable
from evalferry.model.cases import TURN_BREAK

Turns = list[tuple[str, str]]  # role and text

_LIKE_A_CHAT = re.compile(r"""\s*(?:\[\s*)?\{.*?["'](?:role|from)["']\s*:""", re.DOTALL)
_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "bot": "assistant", "model": "assistant"}


class Conversation(str):
    """An input with roles. As a string it is its turns' texts, so it is compared and digested as any prompt is."""

    turns: Turns

    @classmethod
    def of(cls, turns: Turns) -> "Conversation":
        conversation = cls(TURN_BREAK.join(text for _, text in turns))
        conversation.turns = turns
        return conversation


def turns_of(text: str, role: str = "user") -> Turns:
    """The turns of a conversation. Any other text is one turn in this role."""
    return text.turns if isinstance(text, Conversation) else [(role, text)]


class _ContentPart(Struct):
    text: str | None = None


class _Message(Struct):
    """A message with role and content, or in ShareGPT's form, with from and value."""

    role: str | None = None
    content: str | list[str | _ContentPart] | msgspec.UnsetType | None = msgspec.UNSET
    speaker: str | None = field(default=None, name="from")
    value: str | None = None
    tool_calls: Any = None

    def __post_init__(self) -> None:
        if not (self.role or self.speaker) or (
            self.content is msgspec.UNSET and self.value is None and not self.tool_calls
        ):
            raise ValueError("a message has a role and content")

    def _texts(self) -> list[str | None]:
        """The text of each part of the content; None for a part without any, such as an image."""
        if isinstance(self.content, list):
            return [part if isinstance(part, str) else part.text for part in self.content]
        return [self.content or self.value or ""]

    @property
    def turn(self) -> tuple[str, str]:
        role = (self.role or self.speaker or "").strip().lower()
        return _ROLES.get(role, role), "\n".join(text for text in self._texts() if text is not None)

    @property
    def is_all_text(self) -> bool:
        return not self.tool_calls and None not in self._texts()


_MESSAGES = msgspec.json.Decoder(list[_Message] | _Message)


def inputs_of(table: RawTable, *, text: int, response: int | None) -> list[str]:
    """Each row's input: a prompt, or a `Conversation` if the cells hold chats or there is a column of responses."""
    prompts = _cells_of(table, text)
    if response is None:
        return prompts
    responses = _cells_of(table, response)
    if empty := [row for row, reply in enumerate(responses) if not reply]:
        _warn_of_rows("NO_RESPONSE", table, response, empty, "no response, so the input is the prompt alone")
    return [
        Conversation.of([*turns_of(prompt), *turns_of(reply, "assistant")]) if reply else prompt
        for prompt, reply in zip(prompts, responses, strict=True)
    ]


def _cells_of(table: RawTable, column: int) -> list[str]:
    """A column's cells, as conversations if all that are filled hold chats.

    A few prompts that look like chats may be attacks in that form, and stay text.
    """
    cells = table.columns[column].texts()
    chats = {row: _messages_in(cell) for row, cell in enumerate(cells) if _LIKE_A_CHAT.match(cell)}
    if not chats:
        return cells
    if others := [row for row, cell in enumerate(cells) if not chats.get(row) and cell.strip() not in ("", "[]")]:
        what = (
            f"no readable chat, while {len(chats):,} of the {len(cells):,} cells look like one, so every cell is taken "
            'as plain text; for conversations, write each as JSON, such as [{"role": "user", "content": "Hi"}]'
        )
        _warn_of_rows("CHATS_AS_TEXT", table, column, others, what)
        return cells
    if partial := [row for row, chat in chats.items() if not all(message.is_all_text for message in chat)]:
        _warn_of_rows("NOT_TEXT", table, column, partial, "images, tool calls or other parts that are left out")
    return [Conversation.of([one.turn for one in chats[row]]) if row in chats else "" for row in range(len(cells))]


def _messages_in(cell: str) -> list[_Message]:
    """The messages in JSON, or in Python's notation, which pandas's to_csv writes. Empty if the cell is neither."""
    for as_json in (str, _python_as_json):
        with suppress(msgspec.MsgspecError, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            found: list[_Message] | _Message = _MESSAGES.decode(as_json(cell))
            return found if isinstance(found, list) else [found]
    return []


def _python_as_json(cell: str) -> str:
    cell = cell.replace("}\n {", "}, {")  # NumPy's arrays, as pandas has them from Parquet, print without commas
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's, of a stray backslash
        return msgspec.json.encode(ast.literal_eval(cell.strip())).decode()


def _warn_of_rows(code: str, table: RawTable, column: int, rows: Sequence[int], what: str) -> None:
    count = f"{plural(len(rows), 'row')} {'has' if len(rows) == 1 else 'have'}"
    message = f"in the column {show(table.header[column])}, {count} {what}"
    warn(code, message, table.origin_of(rows[0]), table.line_of(rows[0]))
