"""Matching a name that a user typed against column headers, and reporting unknown names."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from steelyard.errors import InvalidArgumentError

_PREFIX_PATTERN = re.compile(r"^(?:in|out)\s*:\s*(?=\S)", re.IGNORECASE)
_UNIT_PATTERN = re.compile(r"(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))$")
# The table reader appends " #2", " #3" and so on to duplicate headers.
_DUPLICATE_SUFFIX_PATTERN = re.compile(r" #\d+(?=$|[\[(])")
# Maps full-width punctuation to ASCII, and deletes invisible characters.
_CHARACTER_MAP = str.maketrans("（）［］：", "()[]:", "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_MAX_LISTED_NAMES = 40
_NAME_WORDS = frozenset({"name", "title", "label"})
_ID_WORDS = frozenset({"id", "uuid", "guid", "key", "code", "sku", "index", "no", "nr", "number"})
# Ends the header of a column of ours whose plain name the user has taken.
RESERVED_SUFFIX = " (steelyard)"


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC, with collapsed whitespace and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_CHARACTER_MAP).split())


def get_name_key(name: str) -> str:
    """Return a comparison key that ignores case, and spaces around brackets and colons."""
    casefolded = unicodedata.normalize("NFKC", normalize_name(name)).casefold()
    return re.sub(r" ?([][():]) ?", r"\1", casefolded)


def split_header(header: str) -> tuple[str, str]:
    """Return the label and unit of a header: `out:Cooling[kWh]` gives `("Cooling", "kWh")`."""
    label = _PREFIX_PATTERN.sub("", normalize_name(header))
    unit_match = _UNIT_PATTERN.search(label)
    if unit_match is None or unit_match.start() == 0:
        return label, ""
    unit = (unit_match[1] or unit_match[2] or "").strip()
    return label[: unit_match.start()].rstrip(), "" if unit == "-" else unit


@lru_cache(maxsize=4096)
def get_lookup_keys(header: str) -> set[str]:
    """Return every name key that matches `header`: with and without its prefix and its unit.

    The unit is dropped from the header only, so `cost [EUR]` does not match `cost [USD]`.
    """
    if header.isascii() and header.replace(".", "").isalnum():
        return {header.lower()}
    full_key = get_name_key(header)
    key_without_unit = get_name_key(_UNIT_PATTERN.sub("", normalize_name(header)))
    keys = {full_key, _PREFIX_PATTERN.sub("", full_key), key_without_unit, _get_label_key(header)}
    keys |= {_DUPLICATE_SUFFIX_PATTERN.sub("", key) for key in keys}
    return keys | {key.replace(" ", "_") for key in keys}


def find_matching_indices(requested_name: str, headers: Sequence[str]) -> list[int]:
    """Return the indices of the headers that match, under the strictest comparison that has any."""
    key = get_name_key(requested_name)
    if not key:
        return []
    candidates = [index for index, header in enumerate(headers) if key in get_lookup_keys(header)]
    for normalize in (str, normalize_name, get_name_key):
        normalized_name = normalize(requested_name)
        matches = [index for index in candidates if normalize(headers[index]) == normalized_name]
        if matches:
            return matches
    return candidates


def find_column_index(requested_name: str, headers: Sequence[str]) -> int | None:
    """Return the index of the matching header, or None. An ambiguous name is an error."""
    indices = find_matching_indices(requested_name, headers)
    if len(indices) > 1:
        matches = format_name_list([headers[index] for index in indices])
        raise InvalidArgumentError(
            f'"{requested_name}" fits several columns: {matches}. Name one in full.'
        )
    return indices[0] if indices else None


def get_reserved_header(name: str, user_names: Collection[str]) -> str:
    """Return the header for our column `name` in a file that also has the user's columns."""
    while any(get_name_key(name) in get_lookup_keys(user_name) for user_name in user_names):
        name += RESERVED_SUFFIX
    return name


def find_name_column(columns: Mapping[str, Sequence[object]]) -> str | None:
    """Return the text column that names the designs best, or None if no column does.

    A header such as "name" wins. Next comes a column of distinct texts, and an id comes last.
    """
    scores = {}
    for header, values in columns.items():
        words = set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))
        texts = [value for value in values if isinstance(value, str) and value]
        is_distinct = len(set(texts)) == len(values)
        if texts and not texts[0].startswith(("http://", "https://", "data:")):
            has_name_word = not words.isdisjoint(_NAME_WORDS)
            if has_name_word or is_distinct:
                scores[header] = (has_name_word, words.isdisjoint(_ID_WORDS), is_distinct)
    return max(scores, key=scores.__getitem__, default=None)


def format_unknown_name_error(
    requested_name: str, known_names: Sequence[str], noun: str = "column"
) -> str:
    """Return an error message that suggests the most similar known name, and lists them all."""
    message = f'There is no {noun} "{requested_name}".'
    name_by_key = {_get_label_key(name): name for name in known_names}
    name_by_key |= {get_name_key(name): name for name in known_names}
    if similar_keys := difflib.get_close_matches(get_name_key(requested_name), name_by_key, n=1):
        message += f' Did you mean "{name_by_key[similar_keys[0]]}"?'
    if known_names:
        message += f" The {noun}s are {format_name_list(known_names)}."
    return message


def format_name_list(names: Sequence[str]) -> str:
    """Return the names quoted and comma-separated, truncated for use in an error message."""
    text = ", ".join(f'"{name[:80]}"' for name in names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _get_label_key(header: str) -> str:
    label, _ = split_header(header)
    return get_name_key(label)
