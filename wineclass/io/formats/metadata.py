"""The comments and column descriptions in the headers of catalogues."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

_ASTROPY_YAML = re.compile(r"(?s)--BEGIN-ASTROPY-SERIALIZED-COLUMNS--.*--END-ASTROPY.*?--")
_FITS_COMMENTARY = ("COMMENT", "HISTORY", "")
_FITS_COMMENT_WIDTH = 72
_FITS_COLUMN_KEY = re.compile(r"T[A-Z]+\d+")
_CDS_COLUMNS = re.compile(
    r"(?i)Byte-by-byte Description of file: *(.*)\n(?:(?:.*\n)*?-{6,} *\n){3}"
)
_CDS_PARAGRAPH = re.compile(r"(?m)^(?![-=]{6})\S.*(?:\n(?: .*|$))*")
_CDS_NOTE = re.compile(r"(?s)Notes? ?(?:(?P<number>\(G?\d+\))|on (?P<names>[^:]+))?:(?P<text>.*)")
# An abstract states the errors of its results, and a row of the File Summary describes one file.
_CDS_UNRELATED = re.compile(r"(?i)abstract|see also|(\S+\.\w+) +\d+ ")

type Metadata = tuple[list[str], dict[str, str]]  # comments, and descriptions by column name


def get_units_and_descriptions(table: Any) -> tuple[dict[str, str], dict[str, str]]:
    """Return both by column name, from an astropy table. They are "" where it has none."""
    infos = {name: table[name].info for name in table.colnames}
    units = {name: str(getattr(info, "unit", None) or "") for name, info in infos.items()}
    return units, {name: info.description or "" for name, info in infos.items()}


def read_fits_metadata(primary_header: Any, header: Any, names: Iterable[str]) -> Metadata:
    """Read the commentary cards and keywords of both headers, and the table's descriptions."""
    from astropy.io.fits import BinTableHDU, VerifyError
    from astropy.table import Table

    descriptions = {
        name: f"{header.get(f'TCOMM{number}', '')}; {header.comments[f'TTYPE{number}']}"
        for number, name in enumerate(names, 1)
    }
    comments = []
    for one in (primary_header, header):
        for keyword in _FITS_COMMENTARY:
            cards = one.get(keyword, ())  # a full card continues in the next
            text = "".join(c if len(c) >= _FITS_COMMENT_WIDTH else f"{c}\n" for c in cards)
            comments.append(_ASTROPY_YAML.sub("", text))
        for card in one.cards:
            if not (card.keyword in _FITS_COMMENTARY or _FITS_COLUMN_KEY.match(card.keyword)):
                with suppress(VerifyError):  # a nonstandard card
                    comments.append(format_keyword(card.keyword, card.value, card.comment))
    if _ASTROPY_YAML.search("".join(header.get("COMMENT", ()))):
        (without_rows := header.copy()).update(NAXIS2=0, PCOUNT=0)
        with suppress(Exception):  # an edited block does not prevent reading the rows
            table = Table.read(BinTableHDU.fromstring(without_rows.tostring().encode()))
            _, stored = get_units_and_descriptions(table)
            descriptions = {name: stored.get(name) or text for name, text in descriptions.items()}
    return comments, descriptions


def list_votable_comments(document: Any, table: Any) -> list[str]:
    """Read the DESCRIPTION, INFO and PARAM elements of a table and of those that contain it."""

    def iter_ancestors(element: Any) -> Iterator[Any]:
        if any(one is table for one in element.iter_tables()):
            yield element
            for resource in element.resources:
                yield from iter_ancestors(resource)

    comments = []
    for element in (*iter_ancestors(document), table):
        comments.append(element.description or "")
        comments += [format_keyword(p.name, p.value, p.description) for p in element.params]
        for info in element.infos:
            comments += [format_keyword(info.name, info.value), info.content or ""]
    return comments


def list_table_comments(meta: Mapping[str, Any]) -> list[str]:
    """Return the comments and keywords in the `meta` of an astropy table."""
    comments = []
    for key, value in meta.items():
        if str(key).startswith("__"):  # astropy's serialized columns
            continue
        if isinstance(value, Mapping):  # an IPAC keyword is {"value": ...}
            comments += list_table_comments({key: value["value"]} if "value" in value else value)
        elif isinstance(value, list | tuple):
            comments.append("\n".join(map(str, value)))
        else:
            comments.append(format_keyword(key, value))
    return comments


def format_keyword(name: object, value: object, comment: str | None = None) -> str:
    """Return a keyword as a sentence, or "" for a quantity such as the error of a zero point."""
    text = f"{str(name).replace('_', ' ')} {comment or ''}"
    return f"{text}: {value}" if isinstance(value, str) or "coverage" in text.lower() else ""


def extract_descriptions(comments: Iterable[str], names: Collection[str]) -> Metadata:
    """Separate the comments on one column, such as "e_V: error" or IRSA's "e_V\\n___ error"."""
    descriptions = {}

    def extract_description(match: re.Match[str]) -> str:
        if match[1] not in names:
            return match[0]
        descriptions[match[1]] = match[2].replace("___", "")
        return ""

    pattern = r"(?m)^(?:COLUMN )?([^\s:]+)(?: [(\[].*[)\]])? *(?::|(?=\n___))(.*(?:\n___.*)*)"
    return [re.sub(pattern, extract_description, text) for text in comments], descriptions


def select_cds_section(readme: str, file_name: str) -> str:
    """Return the description of a file's columns in a CDS ReadMe, or else ""."""
    for section in _CDS_COLUMNS.finditer(readme):
        if any(fnmatch(file_name, pattern) for pattern in re.split("[, ]+", section[1])):
            return section[0]
    return ""


def read_cds_metadata(header: str, file_name: str, descriptions: Mapping[str, str]) -> Metadata:
    """Read a ReadMe or an MRT header. A note extends the `descriptions` that refer to it."""
    introduction, *parts = _CDS_COLUMNS.split(header)
    section = select_cds_section(header, file_name)  # an MRT file may have been renamed
    notes = _CDS_COLUMNS.split(header.partition(section)[2])[0] if section else "".join(parts[1:2])
    comments = [
        " ".join(paragraph.split())
        for paragraph in _CDS_PARAGRAPH.findall(introduction)
        if not (match := _CDS_UNRELATED.match(paragraph)) or match[1] == file_name
    ]
    global_notes = [text for text in _CDS_PARAGRAPH.findall(header) if text.startswith("Note (G")]
    extended = dict(descriptions)
    for paragraph in dict.fromkeys([*_CDS_PARAGRAPH.findall(notes), *global_notes]):
        if not (note := _CDS_NOTE.match(paragraph)):
            continue
        listed = re.split(r"[,\s]+", note["names"] or "")
        names = [
            name
            for name, text in descriptions.items()
            if name in listed or (note["number"] and note["number"] in text)
        ]
        extended |= {name: f"{extended[name]}; {note['text']}" for name in names}
        if not names and paragraph not in global_notes:
            comments.append(" ".join(note["text"].split()))
    return comments, extended
