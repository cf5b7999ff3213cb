"""From a claim's statistics and a significance level to its row of results."""

import numpy as np
import pandas as pd

NOT_TESTED = "not tested: "
ACCEPTED_FINDINGS = "consistent", "few values"
REJECTED_FINDINGS = "blend", "other class", "outlier", "replicates differ"
ENTIRE_FRACTION = 0.99  # an interval that reaches it includes the pure adulterant
INTERVAL_ALPHA = 0.05  # the fraction's interval is 95%, whatever the level of the test
# The value of each column in a row that was not measured, and its dtype.
STATISTIC_COLUMNS: dict[str, tuple[object, type]] = {
    **dict.fromkeys(["is_explained", "is_entire", "replicates_differ"], (False, bool)),
    **dict.fromkeys(["adulterant", "plausible_adulterants", "deviating_feature"], (np.nan, object)),
    **dict.fromkeys(
        [
            *("p_value", "observed_fraction", "fraction", "fraction_low", "fraction_high"),
            *("deviation", "score_distance", "orthogonal_distance"),
            *("distance_score", "adulterant_score"),
        ],
        (np.nan, float),
    ),
}


def decide_claims(statistics: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Return the table of `verify_claims` from the result of `ClaimVerifier.compute_statistics`.

    `alpha` decides only whether a claim is rejected. Why it is rejected does not depend on it.
    """
    index, statistics = statistics.index, statistics.reset_index(drop=True)  # ids may repeat
    p_values, observed = statistics["p_value"], statistics["observed_fraction"]
    is_rejected, is_explained = p_values <= alpha, statistics["is_explained"]
    is_undetermined = statistics["fraction_high"] >= ENTIRE_FRACTION
    conditions = [  # the first that holds is the finding
        (statistics["reason"] != "", statistics["reason"]),
        (is_rejected & statistics["replicates_differ"], "replicates differ"),
        (is_rejected & is_explained & statistics["is_entire"], "other class"),
        (is_rejected & is_explained, "blend"),
        (is_rejected, "outlier"),
        (statistics["is_unreadable"], NOT_TESTED + "unreadable value"),
        (p_values.isna(), "no data"),
        ((observed <= 0.5) | ((observed < 1) & is_undetermined), "few values"),
    ]
    masks, choices = zip(*conditions, strict=True)
    findings = np.select(masks, choices, default="consistent")
    is_accepted = np.isin(findings, ACCEPTED_FINDINGS)
    has_adulterant = np.isin(findings, ["blend", "other class"])
    is_deviating = has_adulterant | (findings == "outlier")
    lows = statistics["fraction_low"].mask(is_accepted & (p_values > INTERVAL_ALPHA), 0)
    has_interval = (has_adulterant | is_accepted) & statistics["fraction_high"].notna()
    columns = {
        "claimed": statistics["claimed"],
        "p_value": p_values.mask(findings == NOT_TESTED + "unreadable value"),
        "accepted": is_accepted,
        "adulterant": statistics["adulterant"].astype(object).where(has_adulterant),
        "fraction": statistics["fraction"].where(has_adulterant).round(6),
        "fraction_low": lows.where(has_interval).round(6),
        "fraction_high": statistics["fraction_high"].where(has_interval).round(6),
        "finding": pd.array(findings, str),
        "plausible_adulterants": (
            statistics["plausible_adulterants"]
            .where(has_adulterant)
            .replace("", np.nan)
            .astype(str)
        ),
        "deviating_feature": statistics["deviating_feature"].astype(str).where(is_deviating),
        "deviation": statistics["deviation"].where(is_deviating),
    }
    measures = "score_distance", "orthogonal_distance", "distance_score", "adulterant_score"
    columns |= {name: statistics[name] for name in measures}
    return pd.DataFrame(columns).set_axis(index)
