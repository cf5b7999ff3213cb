"""The column names that suggest a role."""

import re

_SPECIMEN = "sample|specimen|obj|object|subject|patient"
_ITEM = f"{_SPECIMEN}|specobj|source|src|row|record|rec|serial|case|lab|star|target|obs|file|item"
_NUMBER = "id|no|nr|num|number"
# Each pattern is matched against the whole of `split_words(name)`.
ID_NAME = re.compile(
    rf"(.* )?(id|identifier|uuid)|id .*|({_ITEM}|probe) ?({_NUMBER}|name|code|code number)"
    rf"|{_SPECIMEN}|name|designation|barcode"
)
COUNTER_NAME = re.compile(
    r"|no|nr|num|number|index|idx|row|code|source|unnamed \d+|rownames|s ?no|seq|cntr"
    r"|hip|hd|kic|epic|ngc|pgc"
)
CATALOGUE_NAME = re.compile(r"(?!.*(ac|lip|sol|flu|iqu|o)id$)[a-z]+id")  # kepid, not acid
GROUP_NAME = re.compile(
    rf"((replicate|cv) )?group( ({_NUMBER}))?|(parent )?({_SPECIMEN}|source|bottle|animal|donor"
    rf"|speaker|participant|individual)( ?({_NUMBER}|name|code))?"
)
BATCH_NAME = re.compile(
    r"((.* )?(batch|lot|run|plate|session|campaign|instrument|lab|laboratory|hospital)"
    rf"|(sampling |collection |study )?(site|cent(er|re))|fold|split|set)( ?({_NUMBER}|name|code))?"
)
LABEL_NAME = re.compile(
    r"(true |known )?(class(es)?|labels?|target|klasse|classe|clase)( (name|label|id|no|code))?"
)
LIKELY_LABEL_NAME = re.compile(
    r"(.* )?(class|subclass|label|type|species|cultivar|variety|category|group|origin|region|"
    r"quality|grade|diagnosis|outcome|classification|sorte|cluster)( (name|id|code))?|y"
)
ACQUISITION_NAME = re.compile(
    r"(.* )?(date|date ?time|timestamp|remarks?|comments?|notes?|\w*[mh]jd|epoch|healpix\w*)"
    r"|(epoch|[mhb]?jd)( .*)?|(.* )?serial( .*)?|time|duration|operator|analyst|method name"
    r"|t ?exp|airmass|tube (voltage|current)"
    r"|(test|meas\w*|scan|acq\w*|live|real|dwell|elapsed|exp|exposure|integration|count\w*)"
    r" ?(time|duration)( (\d|total|s|sec))?|dilution( factor)?|total dil|units?|test label"
    rf"|(batch|lot|replicate|rep|fold|split|run|scan|injection)( ?({_NUMBER}))?"
    rf"|(reading|test|frame) ?({_NUMBER})|rerun|cam ?col|plate|fiberid|random index"
    r"|(.* )?(\w*chi(2|sq)|n ?obs|n ?(stack )?detections|err ellipse)( .*)?"
)
# Counts and quality indices of WISE, Pan-STARRS and Gaia, matched against the name as written.
SURVEY_NAME = re.compile(
    r"(?i)w[1-4](snr(_pm)?|n?m|sat|frtr|cov)|satnum|det_bit|moon_(lev|masked)|qi_fact|saa_sep"
    r"|sigradec|[grizy](Mean\w+Npt|QfPerfect|psfQf\w*|nFrames)|n_allwise|(primary|best)Detection"
    r"|\w+_n_(good_|bad_)?obs_a[lc]|\w*matched_(transits|observations)\w*|\w+_over_error"
    r"|visibility_periods_used|scan_direction_\w+|astrometric_params_solved"
)
# In a table without these surveys' magnitudes, na, nb and ni can be elements.
SURVEY_COUNT_NAME = re.compile(r"n[abgrizy]")
SURVEY_MAGNITUDE_NAME = re.compile(r"(?i)w[1-4]mpro|[grizy](Mean)?(PSF|Kron|Ap)Mag")
# In WISE and 2MASS, a magnitude without an error is the limit of a non-detection.
CENSORED_MAGNITUDE_NAME = re.compile(r"(?i)w[1-4](mpro|mag)|[jhk]_m(_2mass)?")
# These hold no measurement if they hold integers.
SEQUENCE_NAME = re.compile(
    r"(.* )?(vial|rack|tray|well|cup|sequence|autosampler)"
    rf"( ?({_NUMBER}|pos|position|index|order|line))?"
    r"|(run|injection|acq\w*|analysis|tube|sample) ?(order|pos|position|index|seq)|tube"
    r"|year|month|week|day"
)
YEAR_NAME = re.compile(r"(.* )?(year|yr|vintage|jahr|année)( .*)?")
# Matched against any part of the name as written. A ratio to the standard is a measurement.
INTERNAL_STANDARD_NAME = re.compile(
    r"(?i)^(?!.*ratio)[^/]*(?<![a-z])(istd|int(ernal|\.)?[ _]?(standard|std))(?![a-z])"
)
# The types of injection in a laboratory's sequence, as `make_key` spells them.
QUALITY_CONTROL_LABEL = re.compile(
    r"\w*(blank|blk)\d*|(cal|qc)(std|standard)\d*|calibration\w*|[ci]c[vb]\d*|(pooled)?qc\d*|rinse"
)
STANDARD_LABEL = re.compile(r"(standard|std|cal|crm|wash)\d*")  # a class, unless there are blanks
ANALYTE_NAME = re.compile(r"analyte|element|parameter|compound|variable|determinand")
RESULT_NAME = re.compile(r"value|result|conc|concentration|amount")
FLAG_NAME = re.compile(r".*(flags?|flg|bitmask|maskbits)( .*|\d*)|qual .*|.* qual")
COVERAGE_NAME = re.compile(r"sigma (value|level)|coverage factor")
WEIGHT_NAME = re.compile(
    r"(member|membership|sample|row|case) ?weights?|membership( prob\w*)?|p ?memb(er)?"
)
# A position needs both axes, with the rest of the name in common: Ra alone is radium.
COORDINATE_AXES = [
    (re.compile(rf"\b(?:{first})"), re.compile(rf"\b(?:{second})"))
    for first, second in [
        (r"right ascension|ra(?=\b|[jb]?\d{4}|deg)", r"declination|dec?l?(?=\b|[jb]?\d{4}|deg)"),
        (r"[ge]?lon(gitude|g)?\b", r"[ge]?lat(itude)?\b"),
        (r"gal l\b|lii\b", r"gal b\b|bii\b"),
        (r"alpha(?=(win|peak)? [jb]\d{4})", r"delta(?=(win|peak)? [jb]\d{4})"),
        (r"x(?=\w* ?(image|world|pix|pos|coord))", r"y(?=\w* ?(image|world|pix|pos|coord))"),
        ("easting", "northing"),
    ]
]
