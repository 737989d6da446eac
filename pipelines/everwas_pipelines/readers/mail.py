"""Mail: one message in an .eml file, or many in an mbox. A message's attachments become part of its text."""

import email
import email.policy
import io
import mimetypes
import re
from collections import OrderedDict
from collections.abc import Iterator, Set
from contextlib import suppress
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage
from pathlib import Path
from typing import BinaryIO

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_DOCUMENT_CHARACTERS
from everwas.selection import digest
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.decoding import decode_name, detect_encoding, read_text, signature, without_noise
from everwas_pipelines.readers.files import has_rows, read_content, source_type
from everwas_pipelines.readers.markup import html_to_markdown
from everwas_pipelines.readers.results import TOO_LONG, BadRow, Content, Note, Result

_SHOWN_HEADERS = ["From", "To", "Cc", "Date", "Subject"]
_ENCRYPTED_TYPES = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
_ENCRYPTED = "it is encrypted; save a decrypted copy"
_TEXT_ROWS = {"csv", "tsv", "json", "jsonl"}
_MAX_ID = 200
_MAX_HEADER = 20_000
_MAX_DEPTH = 10
# Older programs write 2024 as 124.
_FIRST_YEAR = 1970
_RECENT_MESSAGES = 2000
# The standard library's `mailbox` would also split at a sentence that starts with "From", and counts no lines.
_SEPARATOR = re.compile(rb"From (?:\S.* \d\d?:\d\d(?::\d\d)? (?:\S+ ){0,2}\d{4}\b.*|\S+@\S+ *|- *)\r?\n")
_ESCAPED_FROM = re.compile(rb"^>(>*From )")


def read_eml(file: BinaryIO) -> Content:
    """A message's headers, body and attachments, with its subject, sender and date."""
    return _content(_parse(file.read()))


def read_mbox(path: Path, name: str) -> Iterator[Result]:
    """A document for each message, named `name#Message-ID`. A message that is there twice is read once.

    A reply loses the quotation at its end if that only repeats the message that it answers, earlier in the file.
    """
    fingerprints: dict[str, set[str]] = {}
    recent_words: OrderedDict[str, set[str]] = OrderedDict()
    for line, data in _split_mbox(path):
        try:
            message = _parse(data)
            answered = recent_words.get(_message_id(message, "In-Reply-To"), set())
            content = _content(message, answered)
            fingerprint = digest(content.text)[:16]
            message_id = _message_id(message, "Message-ID") or fingerprint
            versions = fingerprints.setdefault(message_id, set())
            if fingerprint in versions:
                continue
            # Some programs give different messages one id.
            source_id = f"{name}#{message_id}-{fingerprint}" if versions else f"{name}#{message_id}"
            versions.add(fingerprint)
            recent_words[message_id] = answered | _words(content.text)
            if len(recent_words) > _RECENT_MESSAGES:
                recent_words.popitem(last=False)
            content.title = content.title or "(no subject)"
            yield from (Note(f"line {line}: {note.text}") for note in content.notes)
            yield content.as_document(source_id, "mbox")
        except InvalidInput as error:
            yield BadRow(line, str(error))


def _split_mbox(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each message, with the line on which it starts."""
    start = 0
    lines: list[bytes] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if _SEPARATOR.fullmatch(line if start else line.removeprefix(b"\xef\xbb\xbf")):
                if start:
                    yield start, b"".join(lines)
                start = number
                lines = []
            elif start:
                lines.append(_ESCAPED_FROM.sub(rb"\1", line))
            elif line.strip():
                raise InvalidInput(f"it is {signature(line) or 'not an mbox, which starts with a `From ` line'}")
    if start:
        yield start, b"".join(lines)


def _parse(data: bytes) -> EmailMessage:
    if kind := signature(data):
        raise InvalidInput(f"it is {kind}, not a mail; save it as .eml")
    if b"\x00" in data[:4]:
        # Saved by a Windows shell or editor as UTF-16.
        data = _decode(data).encode()
    try:
        message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default)
    except (RecursionError, ValueError, IndexError):
        raise InvalidInput("it is damaged, or its parts are nested too deeply") from None
    if not any(name in message for name in [*_SHOWN_HEADERS, "Content-Type"]):
        raise InvalidInput("it is not a mail: it starts with no From, To, Date or Subject header")
    return message


def _content(message: EmailMessage, known_words: Set[str] = frozenset(), *, depth: int = 0) -> Content:
    """A message as one text. `known_words` are those of the messages that it answers."""
    headers = {name: _header(message, name) for name in _SHOWN_HEADERS}
    notes: list[Note] = []
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in message.defects):
        notes.append(Note("the mail is cut short; what is there was read"))
    bodies = []
    attachments = []
    for part in _parts(message):
        if _is_body(part):
            bodies.append(_body(part))
        else:
            attachments.append(_attachment(part, notes, depth))
    body = "\n\n".join(filter(None, bodies))
    if body.startswith("-----BEGIN PGP MESSAGE-----"):
        raise InvalidInput(_ENCRYPTED)
    blocks = [
        "\n".join(f"{name}: {value}" for name, value in headers.items() if value),
        _without_quotation(body, known_words),
        *attachments,
    ]
    text = "\n\n".join(filter(None, blocks))
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InvalidInput(f"with its attachments it is {TOO_LONG}")
    date = parse_date(headers["Date"])
    if headers["Date"] and (date is None or date.year < _FIRST_YEAR):
        notes.append(Note(f"its date {headers['Date'][:80]!r} cannot be read, so it has none"))
        date = None
    return Content(text, headers["Subject"], date, author=headers["From"], notes=notes)


def _header(message: EmailMessage, name: str) -> str:
    """A header's value on one line. It is read as free text, since the parser of addresses fails on odd ones."""
    values = [value for key, value in message.raw_items() if key.lower() == name.lower()]
    unfolded = " ".join(decode_name(", ".join(values).encode(errors="surrogateescape")).split())
    decoded = str(email.policy.default.header_factory("Comments", unfolded[:_MAX_HEADER]))
    return " ".join(without_noise(decoded).split())


def _message_id(message: EmailMessage, header: str) -> str:
    value = _header(message, header)
    bracketed = re.search("<([^<>]+)>", value)
    return (bracketed[1] if bracketed else value)[:_MAX_ID]


def _parts(message: EmailMessage) -> Iterator[EmailMessage]:
    """The bodies and attachments in order. Of alternatives only the richest is taken, as only HTML has tables."""
    if message.get_param("smime-type") == "signed-data":
        raise InvalidInput("it is wrapped in an S/MIME signature; save its text from a mail program")
    if message.get_content_type() in _ENCRYPTED_TYPES:
        raise InvalidInput(_ENCRYPTED)
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        yield message
        return
    groups = [list(_parts(part)) for part in message.iter_parts() if isinstance(part, EmailMessage)]
    if message.get_content_subtype() == "alternative":
        readable = (group for group in reversed(groups) if any(_is_body(part) and _body(part) for part in group))
        groups = [next(readable, [part for group in groups for part in group])]
    for group in groups:
        yield from group


def _is_body(part: EmailMessage) -> bool:
    # A multipart whose boundary is missing is left as one text.
    is_text = part.get_content_type() in {"text/plain", "text/html"} or part.get_content_maintype() == "multipart"
    return is_text and not part.get_filename()


def _body(part: EmailMessage) -> str:
    text = _decode(_payload(part), part.get_content_charset())
    return html_to_markdown(text) if part.get_content_subtype() == "html" else text.strip()


def _attachment(part: EmailMessage, notes: list[Note], depth: int) -> str:
    """An attachment's text under a heading. One that cannot be read is only named, and gets a note."""
    name = " ".join((part.get_filename() or "").split())
    forwarded = part.get_content_type() == "message/rfc822"
    if not name and not forwarded and (part.is_attachment() or part.get_content_maintype() == "text"):
        name = "unnamed" + (mimetypes.guess_extension(part.get_content_type()) or "")
    kind = source_type(name)
    if not forwarded and (not name or (part.get_content_maintype() == "image" and not part.is_attachment())):
        return ""  # A logo, a signature or a delivery report.
    heading = f"## Attachment: {name or 'a mail'}"
    try:
        if forwarded or kind == "eml":
            if depth == _MAX_DEPTH:
                raise InvalidInput("it is nested too deeply")
            inner = part.get_content() if forwarded else _parse(_payload(part))
            content = _content(inner, depth=depth + 1)
        elif kind in _TEXT_ROWS or (kind is None and part.get_content_maintype() == "text"):
            content = read_content(io.BytesIO(_payload(part)), "text")
        elif kind and not has_rows(name):
            content = read_content(io.BytesIO(_payload(part)), kind)
        else:
            raise InvalidInput("this type of file is not read inside a mail")
    except InvalidInput as error:
        notes.append(Note(f"the attachment {name} was left out: {error}"))
        return heading
    notes += [Note(f"the attachment {name}: {note.text}") for note in content.notes]
    return f"{heading}\n\n{content.text.strip()}"


def _payload(part: EmailMessage) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _decode(data: bytes, charset: str | None = None) -> str:
    """Text in the charset that its part declares, or detected if that does not fit."""
    if charset:
        with suppress(LookupError, ValueError):
            # Mail programs write Windows-1252 and UTF-8 under this label.
            text = decode_name(data) if charset == "iso-8859-1" else data.decode(charset)
            return without_noise(text).replace("\r\n", "\n")
    return read_text(data, detect_encoding(data), limit=len(data))


def _without_quotation(body: str, known_words: Set[str]) -> str:
    """A reply without the quoted lines at its end and the line that introduces them, unless they say more."""
    lines = body.splitlines()
    quoted = []
    while lines and (lines[-1].startswith(">") or not lines[-1].strip()):
        quoted.append(lines.pop())
    words = _words(" ".join(line for line in quoted if not _is_attribution(line)))
    if not words or not words <= known_words:
        return body
    if lines and _is_attribution(lines[-1]):
        lines.pop()
    return "\n".join(lines).strip()


def _is_attribution(line: str) -> bool:
    """Whether a line is like `On 25 March, Ana wrote:`, in any language."""
    return len(line) < 300 and line.rstrip().endswith(":") and re.search(r"\d.*,|@", line) is not None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
