"""The grammar of column names: stem, statistic, marker, coverage factor and unit."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from statistics import NormalDist

from wineclass.io.names.units import is_concentration_unit, is_known_unit

MAX_NAME_LENGTH = 150  # a longer name is a sentence, and slow to parse
_TOKEN = re.compile(
    r"(?i:k ?= ?\d(?:\.\d+)?|(?:68|9\d)(?:\.\d+)? ?%|wt\.? ?%|[a-zμ]+/(?:100 ?)?[a-zμ]+)"
    r"|(?<![^\W_])(?<!\d\.)[1-6](?:\.\d+)?(?i:σ|sigma|sig|sd|se|s)(?![a-z])"
    r"|\+/?-|[±%‰σ+*/]"
    r"|(?:(?<=[ _])|(?<=[Ee]rr)|(?<=ror))-$"
    r"|[A-Z]+(?=Err|Unc|Sig|Std)|[A-Z]*[^\W\d_A-Zσ]+|[A-Z]+|\d+"
)
_DIGITS = re.compile(r"\d[\d.]*")
_CONFIDENCE_LEVELS = ("68", "90", "95", "99")
_SECONDS = re.compile(r"\d+ ?s$")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# Each pattern is matched against a whole token in lowercase.
_WORD_TYPES = {
    "statistic": "mean|avg|ave|average|median|value|conc|concentration|level|result",
    "error": r"err(or)?s?|unc|uncert(ainty|ainties)?|sigma|sig|σ|e?sd|std|s(td?)?dev|stderr|se|sem"
    r"|rs[de]|cv|±|\+/?-|deviation|ivar|ci|fehler|stabw|unsicherheit|erreur|incertitude",
    "coverage": r"k ?= ?[\d.]+|[\d.]+ ?%|[\d.]+(σ|sigma|sig|sd|se|s)",
    "limit": "lim|limit|ul|(up|hi|lo)lims?|l?lo[dq]|[mi]?dl|lld",
    "flag": "flag|flg|qual|qualifier|remark|rmk",
    "upper": r"upper|up|hi|high|plus|pos|\+",
    "lower": "lower|low|lo|down|minus|neg|-",
    "relative": "rel|relative|frac|fractional",
    "modifier": "int|internal|prop|ext|external|abs|absolute|standard|st|dev|expanded"
    "|stat|conf|confidence|cl",
}
_WORD_TYPE = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _WORD_TYPES.items()))
# Without a word boundary, as in w1sigmpro. Short markers are excluded: PSD is not the SD of P.
_FUSED_MARKER = re.compile(r"(?i)error|err|sigma|sig|unc|(?:up|hi|lo)?lim$|(?<=.{3})std(?:d?ev)?$")
# Each expansion is only an alternative to the name as written.
_ABBREVIATIONS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?i)(?<![a-z])s\.([de])\.?(?![a-z])", r" s\1 "),
        (r"(?i)(?<![a-z])st\.? ?dev", " sd"),
        (r"(?i)err(or)?_?([pu]|max)$|_[pu]err$|^ep_|_e[pu]$", " err upper "),
        (r"(?i)err(or)?_?([mnl]|min)$|_[mnl]err$|^em_|_e[ml]$", " err lower "),
        (r"(?i)(upper|lower)(?=lim)", r"\1 "),
        (r"(?i)lim(it)?fla?g$|(?<=[ _.])(is[ _.]?)?(censored|lim(it)?)$", " lim"),
        (r"(?i)(?<![a-z])two[ _-]?(?=sigma|s[de])", "2"),
        (r"(?i)(?<![^\W_])([1-6]) ?[x×*] ?(?=σ|sigma|s[de])", r"\1"),
        (r"(?i)(?<![^\W_])([1-6]) ?r(s[de])(?![a-z])", r"\1σ rsd"),
        (r"^u\((?!.*[/%]|pp)(.+)\)$", r"\1 err"),  # the symbols of the GUM
        (r"^U\((?!.*[/%]|pp)(.+)\)$", r"\1 err k=2"),
        (r"(?<=[ _])\(?U95\)?$", " err 95%"),
        (r"(?i)[ _.](?:[pq]16|16th)(?![\w.])", " ci lower 1σ"),  # percentiles of a posterior
        (r"(?i)[ _.](?:[pq]84|84th)(?![\w.])", " ci upper 1σ"),
        (r"(?i)[ _.][pq]0?2[p._]5(?![\w.])", " ci lower"),
        (r"(?i)[ _.][pq]97[p._]5(?![\w.])", " ci upper"),
        (r"_(msigcom|cmsig)$", "_m err"),  # 2MASS
        (r"(?<=^w\d)sigm$", "mag err"),  # WISE
        # These digits can also end the stem, as in band_2_sd and SiO2SD.
        (r"(?<![^\W_])([1-6](?:\.\d+)?)[ _-]+((?i:σ|sigma|sig|sd|se|s))(?![a-z])", r" \1\2"),
        (r"(?<=[A-Za-z])([1-6](?:σ|sigma|SD|SE|sd|se))$", r" \1"),
    ]
]
_MEDIAN = re.compile(r"(?i)[ _.](?:[pq]50|50th)(?![\w.])")
_NUMERIC_MARKER = re.compile(r"(?i)%|U95|[pq](16|0?2[p._]5)|16th")
_AFFIX = re.compile(r"([eE])[_. ](.+)|([lbBnfqo])_(.+)|(.+)_(e)")
_AFFIX_KINDS = {"e": "error", "E": "error", "l": "limit", "b": "bound", "B": "bound"}
# These also name measurements, such as selenium or a velocity dispersion.
AMBIGUOUS_MARKERS = {"se", "sem", "sigma", "sig", "cv", "ci", "ul", "dl", "lim", "limit"}


@dataclass(frozen=True)
class ParsedName:
    """One interpretation of a column name."""

    stem: str  # what was measured, without separators; empty for a bare marker such as SD
    kind: str = "value"  # or "error", "bound" (of a confidence interval), "limit", "flag"
    statistic: str = ""  # a word such as "mean"
    marker: str = ""  # the word that determined `kind`, in lowercase
    coverage_factor: float | None = None
    unit: str = ""
    qualifiers: frozenset[str] = frozenset()  # to choose between columns with the same stem
    side: int = 0  # +1 for the upper and -1 for the lower column of a pair
    is_relative: bool = False


def parse_name(name: str) -> Iterator[ParsedName]:
    """Yield the interpretations of a name as a column that describes another."""
    if len(name := unicodedata.normalize("NFKC", name)) > MAX_NAME_LENGTH:
        return
    if match := _AFFIX.fullmatch(name):
        marker, base = match[1] or match[3] or match[6], match[2] or match[4] or match[5]
        side = {"E": 1, "B": 1, "b": -1}.get(marker, 0)
        kind = _AFFIX_KINDS.get(marker, "flag")
        yield replace(parse_value_name(base), kind=kind, marker=marker, side=side)
    yield from _parse_markers(name)
    expanded = name
    for pattern, replacement in _ABBREVIATIONS:
        expanded = pattern.sub(replacement, expanded)
    if expanded != name:
        yield from _parse_markers(expanded)
    for match in _FUSED_MARKER.finditer(name):
        yield from _parse_markers(f"{name[: match.start()]} {match[0]} {name[match.end() :]}")
    for match in _BRACKETS.finditer(name):  # sd(X)
        yield from _parse_markers(f"{name[: match.start()]} {match[1]} {name[match.end() :]}")


def parse_value_name(name: str) -> ParsedName:
    """Return the stem, statistic and unit of a column of values."""
    return _parse_stem(*_split_tokens(_MEDIAN.sub(" median", unicodedata.normalize("NFKC", name))))


def is_error_marker(name: str) -> bool:
    """Return whether a name marks errors without naming their feature, such as ``SD`` or ``2σ``."""
    return any(parsed.kind == "error" and not parsed.stem for parsed in parse_name(name))


def find_companions(
    names: Sequence[str], is_numeric: Callable[[str], bool] = lambda name: True
) -> dict[str, tuple[str, ParsedName]]:
    """Map each column that describes another, such as `X_err`, to that column and its own name."""
    # The thousands of names in a spectrum differ only in their digits.
    if not any(_NUMERIC_MARKER.search(n) or _has_marker(_DIGITS.sub("1", n)) for n in names):
        return {}
    positions = {name: index for index, name in enumerate(names)}
    values = {name: parse_value_name(name) for name in names}
    names_by_stem: dict[str, list[str]] = {}
    for name, value in values.items():
        names_by_stem.setdefault(value.stem.casefold(), []).append(name)

    def find_feature(name: str, parsed: ParsedName) -> str | None:
        def rank_candidate(other: str) -> tuple[int, ...]:
            value, offset = values[other], positions[name] - positions[other]
            overlap = len(value.qualifiers & parsed.qualifiers)
            is_mean = value.statistic in ("", "mean")
            return value.stem == parsed.stem, overlap, is_mean, offset > 0, -abs(offset)

        if parsed.stem or parsed.statistic:
            candidates = set(names_by_stem.get(parsed.stem.casefold(), ())) - {name}
            return max(filter(is_numeric, candidates), key=rank_candidate, default=None)
        is_ambiguous = parsed.marker in AMBIGUOUS_MARKERS or parsed.kind == "flag"
        if is_ambiguous and not (previous_value and values[previous_value].statistic):
            return None
        return previous_value

    companions: dict[str, tuple[str, ParsedName]] = {}
    previous_value: str | None = None
    times = {name for pair in pairwise(names) if _are_time_points(*pair) for name in pair}
    for name in names:
        matches = [(f, parsed) for parsed in parse_name(name) if (f := find_feature(name, parsed))]
        if matches and name not in times:
            companions[name] = max(matches, key=lambda m: (m[1].kind != "bound", len(m[1].stem)))
        else:
            previous_value = name if is_numeric(name) else None
    return companions


@lru_cache(maxsize=1024)
def _has_marker(name: str) -> bool:
    return any(parse_name(name))


def _are_time_points(first: str, second: str) -> bool:
    """Return whether two names differ only in a number of seconds, as 1s and 2s do."""
    return _SECONDS.sub("\0", first) == _SECONDS.sub("\0", second)


def _classify_token(token: str) -> str | None:
    match = _WORD_TYPE.fullmatch(token.lower())
    return match.lastgroup if match and token != "Se" else None


def _split_tokens(name: str) -> tuple[list[str], list[str]]:
    """Return the tokens of a name, and the bracketed texts that hold no marker."""
    bracketed = []

    def extract_brackets(match: re.Match[str]) -> str:
        types = set(map(_classify_token, _TOKEN.findall(match[1])))
        # A name can start with brackets, as the abundance [Fe/H] does.
        if types - {None, "upper", "lower"} or match[1] in ("+", "-") or not match.start():
            return f" {match[1]}"
        bracketed.append(match[1].strip())
        return " "

    return _TOKEN.findall(_BRACKETS.sub(extract_brackets, name).rstrip()), bracketed


def _parse_stem(tokens: Sequence[str], bracketed: Sequence[str]) -> ParsedName:
    # Only concentrations are recognized outside brackets, since g and m also name bands.
    units = [token for token in tokens if is_concentration_unit(token)]
    statistics = [token for token in tokens if _classify_token(token) == "statistic"]
    candidates = [text for text in (*bracketed, *units) if "=" not in text]  # not (n=3)
    if len(candidates) > 1:
        candidates.sort(key=is_known_unit)
    return ParsedName(
        "".join(token for token in tokens if token not in units and token not in statistics),
        statistic=statistics[0].lower() if statistics else "",
        unit=candidates[-1] if candidates else "",
        qualifiers=frozenset(text.lower() for text in (*bracketed, *units, *statistics)),
    )


def _parse_markers(name: str) -> Iterator[ParsedName]:
    """Yield an interpretation for each run of marker words, then for its shorter parts."""
    tokens, bracketed = _split_tokens(name)
    types = list(map(_classify_token, tokens))
    for index, (previous, token) in enumerate(pairwise(tokens), 1):
        if types[index - 1] == "error" and token in ("1", "2") and index == len(tokens) - 1:
            types[index] = "upper" if token == "1" else "lower"  # err1 and err2
        elif token in _CONFIDENCE_LEVELS and previous.lower() in ("ci", "conf", "err", "error"):
            types[index] = "coverage"
        elif previous in _CONFIDENCE_LEVELS and token.lower() in ("ci", "conf", "cl"):
            types[index - 1] = "coverage"
        elif previous == "U" and types[index] == "coverage" and token.lower()[0] in "k69":
            types[index - 1] = "modifier"  # the symbol of an expanded uncertainty
    marked = [
        index for index, word_type in enumerate(types) if word_type not in (None, "statistic")
    ]
    # A marker word can also be part of the stem, as in flux_ext_err or sigma_err.
    subsets = [marked[start:] for start in range(len(marked))]
    subsets += [marked[:stop] for stop in range(len(marked) - 1, 0, -1)]
    for subset in subsets[:8]:
        words = {types[index]: tokens[index].lower() for index in subset}
        stem = _parse_stem([t for index, t in enumerate(tokens) if index not in subset], bracketed)
        side = ("upper" in words) - ("lower" in words)
        marker = words.get("limit") or words.get("coverage") or words.get("error", "")
        if "limit" in words:
            side = side or {"up": 1, "hi": 1, "ul": 1}.get(marker[:2], -marker.startswith("lolim"))
            yield replace(stem, kind="limit", marker=marker, side=side)
        elif marker or (side and stem.stem):
            error_word = words.get("error", "")
            is_bound = side and (error_word == "ci" or not marker)
            default_coverage = "95%" if error_word == "ci" else ""
            if any(tokens[index].lower() == "expanded" for index in subset):
                default_coverage = "k=2"
            is_percent = error_word in ("rsd", "rse", "cv")
            yield replace(
                stem,
                kind="bound" if is_bound else "error",
                marker=marker,
                coverage_factor=parse_coverage(words.get("coverage", default_coverage)),
                unit="%" if is_percent else re.sub("(?i)^(pct|percent)$", "%", stem.unit),
                side=side,
                is_relative="relative" in words or is_percent,
            )
        elif "flag" in words:
            yield replace(stem, kind="flag", marker="flag")


def parse_coverage(token: str) -> float | None:
    """Return the number of standard deviations that `2σ`, `k=2` or `95%` states."""
    if not (match := re.search(r"\d+(\.\d+)?", token)):
        return None
    number = float(match[0])
    is_level = token.endswith("%") or token in _CONFIDENCE_LEVELS
    return (NormalDist().inv_cdf(0.5 + number / 200) if is_level else number) or None
