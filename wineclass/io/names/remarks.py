"""The coverage factor that a comment or a column's description states: "errors are 2σ"."""

import re
from collections.abc import Collection, Iterable, Mapping
from math import isclose

from wineclass.core.exceptions import FileError, Option
from wineclass.core.text import format_names
from wineclass.io.names.grammar import parse_coverage, parse_name
from wineclass.io.names.matching import normalize_text

_ERROR_WORD = re.compile(
    r"(?i)\berr(or|eur)?s?\b|uncert|±|\+/-|confidence int|coverage factor|fehler|unsicher|incertit"
)
_THRESHOLD_WORD = re.compile(r"(?i)limit|detect|\blo[dq]|clip|outlier|reject|signific|threshold")
_POSITION_WORD = re.compile(r"(?i)\bposition|astrometr|error (circle|ellipse|radi)")
_CLAUSE_END = re.compile(r"(?i), |(?<!errors)(?<!uncertainties) (?:and|but|while) ")
_COVERAGE = re.compile(
    r"(?i)(?<![\w.<>])(?<!than )(?<!beyond )(?<!above )(?<!within )(?<![<>] )(?:"
    r"(?:k ?=|coverage factor\W*(?:(?:k|of|is)\W+)*) ?[1-6](?:\.\d+)?(?!\d)"
    r"|[1-6](?:\.\d+)?(?:[ x×*‐–−-]*(?:σ|sigma|s\.?[de]m?\b|st(?:andard|d)?\.? ?(?:dev|err))|s\W*$)"
    r"|(?:68|9\d)(?:\.\d+)? ?%(?= ?(?:conf|cover|cred|level|err|uncert|c\.?[il]\b|\W*$)))"
    r"(?!(?: confidence)? (?:upper|lower|detection) limit|[ -]clip"
    r"| (?:limit|limiting|depth|detection|threshold|isophote|contour)\b)"
)
_DIGITS_BY_WORD = {"one": "1", "two": "2", "twice the": "2", "three": "3"}
_NUMBER_WORD = re.compile(rf"(?i)\b({'|'.join(_DIGITS_BY_WORD)})\b")
_MARKUP = re.compile(r"[{}$]|\\(?=sigma|%)")  # of TeX and CDS, as in 2{sigma}
_INDEX = re.compile(  # as in "band 2 standard deviation", but not "V band 2 sigma error"
    r"(?i)\b(?:band|channel|filter|aperture|epoch|component|peak) \d"
    r"(?= (?:sigma|s[de]|standard (?:deviation|error))\b(?! err| unc))"
)
_ALL_ERRORS = re.compile(r"(?i)\ball (\w+ ){0,2}(errors|uncertainties)")
# A sentence continues after a word that cannot end it, and after a long line unless one starts.
_LINE_WRAP = re.compile(
    r"(?:,|\b(?:an?|and|are|at|by|for|in|is|of|the|to|with))\n|(?<=.{55})\n(?![A-Z][a-z]{2})"
)


def _split_sentences(text: str) -> list[str]:
    lines = _INDEX.sub("", _MARKUP.sub("", text)).splitlines()
    text = "\n".join(normalize_text(line).lstrip("#%/ ") for line in lines)
    return re.split(r"[;\n]|\. (?=[A-Z])", _LINE_WRAP.sub(lambda m: f"{m[0][:-1]} ", text))


def parse_remark(text: str, is_about_errors: bool = False) -> dict[str, list[float]]:
    """Return the sentences that state coverage factors of errors, each with those factors.

    Unless `is_about_errors`, a sentence must name the errors, and not those of positions.
    """
    statements = {}
    for sentence in _split_sentences(text):
        if not is_about_errors and (
            not _ERROR_WORD.search(sentence) or _POSITION_WORD.search(sentence)
        ):
            continue
        factors = [
            parse_coverage(token)
            for clause in _CLAUSE_END.split(sentence)
            # In "errors are 1σ, and upper limits are 3σ", only the first number counts.
            if _ERROR_WORD.search(clause) or not _THRESHOLD_WORD.search(clause)
            for token in _COVERAGE.findall(
                _NUMBER_WORD.sub(lambda word: _DIGITS_BY_WORD[word[0].lower()], clause)
            )
        ]
        if factors or "expanded uncert" in sentence.lower():
            statements[sentence.strip("#%/ ")] = list(filter(None, factors))
    return statements


def parse_description(text: str, role: str, side: int = 0) -> dict[str, list[float]]:
    """Like `parse_remark`, for the description of a column with this role and `Companion.side`."""
    text = re.sub(r"\(G?\d+\)", "", normalize_text(text))  # references to notes
    if role == "error":  # here, a limit can be the end of an interval
        text = re.sub(r"(?i)(?<=confidence) limit\b", " interval", text).replace("%)", "% level)")
        text = re.sub(r"(?i)\b(upper|lower) (limit|bound)", "error", text) if side else text
    return parse_remark(text, is_about_errors=role == "error")


def find_general_statements(descriptions: Iterable[str]) -> list[str]:
    """Return the sentences in the descriptions of single columns that concern all errors."""
    texts = (normalize_text(text) for text in descriptions if _ALL_ERRORS.search(text))
    return [one for text in texts for one in _split_sentences(text) if _ALL_ERRORS.search(one)]


def choose_coverage_factor(
    statements: Mapping[str, list[float]],
    features: Collection[str] = (),
    all_features: Collection[str] = (),
    ignored: Collection[str] = (),
) -> float | None:
    """Return the factor that the statements give the errors of all `features`, if any.

    `all_features` includes those whose errors state their own factor. Statements about an `ignored`
    column of errors, such as e_RA, do not count.
    """
    statements = {
        text: factors
        for text, factors in statements.items()
        if not any(
            p.kind == "error" and p.stem for n in _find_names(text, ignored) for p in parse_name(n)
        )
    }
    if not statements:
        return None
    factors = [factor for stated in statements.values() for factor in stated] or [2.0]
    named = _find_names(_COVERAGE.sub("", "\n".join(statements)), all_features)
    is_partial = named and set(features) - set(named) and max(factors) != 1
    if is_partial or not isclose(min(factors), max(factors), rel_tol=0.03):  # k=2 is about 95%
        raise FileError(
            f"states {format_names(statements)}, which gives no single coverage factor for all"
            " errors; put each factor in its column's name, as in Fe_2σ.",
            hint="Or set the factor with {option}.",
            option=Option("coverage_factor"),
        )
    return max(factors)


def _find_names(text: str, names: Collection[str]) -> list[str]:
    return [name for name in names if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text)]
