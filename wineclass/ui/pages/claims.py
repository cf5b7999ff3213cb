"""Whether each sample is what its label claims, and how well that test works."""

from collections import Counter
from functools import partial
from typing import Any

import pandas as pd

from wineclass.core.text import format_count
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.evaluation.authenticity import (
    ClaimValidation,
    cross_validate_claims,
    get_stated_errors,
)
from wineclass.inference.batch import create_record
from wineclass.inference.claims import MIN_SPECIMENS, ClaimVerifier
from wineclass.inference.replicates import verify_claims_per_sample
from wineclass.inference.verify import read_claims
from wineclass.ui import figures
from wineclass.ui.form import Form
from wineclass.ui.formatting import (
    ACCEPTANCE_PLOT_NOTE,
    FINDING_MEANINGS,
    format_claim_table,
    format_validation_errors,
    format_validation_table,
)
from wineclass.ui.pages.new_samples import (
    SamplesView,
    describe_replicates,
    list_other_columns,
    list_sample_warnings,
)
from wineclass.ui.report import build_report
from wineclass.ui.scripts import format_call
from wineclass.ui.state import AppState, Store, cache_by
from wineclass.ui.state.application import SAMPLES_KEY, Progress, Settings, ignore_progress
from wineclass.ui.view import NextStep, View

COLUMN_PREFIX, CLASS_PREFIX = "column ", "class "
CLAIM_WORDS = "claim", "declared", "label"  # in the name of a column that is offered first


class ClaimsView(SamplesView):
    title = "Claims"
    grid = "notes acceptance 1fr \n claims claims 1fr / 2fr 3fr"
    purpose = "verify their claims"
    min_classes = 1

    @classmethod
    def is_default(cls, state: AppState) -> bool:
        return len(state.training.classes) == 1

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("How small a blend does this test detect?", self.page, "Detection limits")

    def add_view_controls(self, form: Form, state: AppState) -> None:
        columns, classes = list_other_columns(state), state.training.classes
        options = {"": "choose…"} if len(classes) > 1 else {}
        options |= {f"{CLASS_PREFIX}{label}": f"all are {label}" for label in classes}
        options |= {f"{COLUMN_PREFIX}{name}": f"{name} (column)" for name in columns}
        words = *CLAIM_WORDS, str(getattr(state.data.y, "name", "class")).casefold()
        likely = (name for name in columns if any(word in name.casefold() for word in words))
        default = f"{COLUMN_PREFIX}{next(likely, '')}" if len(classes) > 1 else None
        claim = form.add_choice("claim", "Claimed class", options, "", default)
        _add_alpha_box(form, self.store)
        if claim.startswith(COLUMN_PREFIX) and len(classes) > 1:
            names = {"": "with most rejections"} | {str(label): str(label) for label in classes}
            form.add_choice("plotted", "Plot the class", names, "")
        self.add_replicates_checkbox(form, state)
        self.add_output_controls(form, state, "claims", "Download the results")
        self.add_download("report", "Download the report", "")

    def draw_samples(self, state: AppState, settings: Settings) -> None:
        claim, per_sample = settings["claim"], settings.get("per_sample", False)
        if not claim:
            self.summary.show_text(
                "Which class do the samples claim?",
                "Under “Claimed class”, choose a class or the column that holds the claims.",
            )
            for card in self.cards.values():
                card.show_text("No claim yet")
            return
        verifier, alpha = _fit_verifier(state), state.table.alpha
        self.checkpoint()
        results = _verify_claims(state, claim, per_sample)
        findings = results["finding"]
        self.cards["notes"].show_text(
            "Notes",
            *list_sample_warnings(state),
            *(_read_claims(state, claim)[0].notes if state.table.samples_source else []),
            *([ACCEPTANCE_PLOT_NOTE] if len(verifier.classes) > 1 else []),
            *(f"“{k}”: {text}" for k, text in FINDING_MEANINGS.items() if (findings == k).any()),
        )
        classes = {str(k): k for k, n in verifier.specimen_counts.items() if n >= MIN_SPECIMENS}
        testable = results[results["claimed"].isin(classes.values())]
        rejections = (testable["p_value"] <= alpha).groupby(testable["claimed"].to_numpy()).sum()
        label = classes.get(settings.get("plotted", ""), rejections.idxmax())
        figure = figures.plot_acceptance.spec(verifier, label, results, alpha)
        self.cards["acceptance"].show_chart(f"Acceptance plot of class {label}", figure)
        self.cards["claims"].show_table("Claims", format_claim_table(results), results)
        self.offer_results("claims", results, state, settings)
        create_report = partial(_create_report, state, claim, per_sample)
        self.downloads["report"].offer_file("claims report.html", create_report)

        notes = verifier.describe_small_classes(alpha, results["claimed"].unique())
        function = "verify_claims_per_sample" if per_sample else "verify_claims"
        self.show_summary(
            state,
            _describe_findings(results) + describe_replicates(results),
            " ".join([f"A genuine sample is rejected with a probability of {alpha:g}.", *notes]),
            _format_script(
                state,
                *_format_claims_code(state, claim),
                f"results = wc.{function}(verifier, samples, claimed, alpha={alpha})",
                "print(results)",
            ),
        )


class DetectionView(View):
    page = "New samples"
    title = "Detection limits"
    grid = "detection 1fr \n classes 1fr / 1fr"
    min_classes = 1

    def get_next_step(self, state: AppState) -> NextStep:
        return NextStep("Save the model for later batches.", self.page, "Model file")

    def add_controls(self, form: Form, state: AppState) -> None:
        _add_alpha_box(form, self.store)
        if len(classes := state.training.classes) > 1:
            options = {-1: "any other class"} | dict(enumerate(map(str, classes)))
            help = "It is blended into held-out samples of each class."
            form.add_choice("adulterant", "Adulterant", options, help)

    def draw(self, state: AppState, settings: Settings) -> None:
        classes, index = state.training.classes, settings.get("adulterant", -1)
        adulterant, alpha = None if index < 0 else classes[index], state.table.alpha
        scores, detection = _cross_validate(state, adulterant, progress=self.checkpoint)
        table = format_validation_table(scores, detection)
        title = "Five-fold cross-validation of the claim test, with 95% intervals"
        self.cards["classes"].show_table(title, table, scores)
        sensitivity = scores["sensitivity"].mean()
        sentence = f"On average over the classes, {sensitivity:.0%} of genuine samples are accepted"
        title = "Detection rate against adulterant fraction"
        if detection.empty:
            self.cards["detection"].show_text(title, "Simulating blends needs a second class.")
        else:
            figure = figures.plot_detection.spec(detection, classes)
            self.cards["detection"].show_chart(title, figure, detection)
            sentence += f", and {scores['specificity'].mean():.0%} of false claims are rejected"
        error = state.assumed_error
        stated_errors = get_stated_errors(_get_samples(state), error)
        setup = state.format_samples_code() if len(stated_errors) else []
        call = format_call(
            "wc.cross_validate_claims",
            "verifier, samples=samples" if setup else "verifier",
            alpha=alpha,
            adulterant=adulterant,
            error=error,
            random_state=state.seed,
        )
        notes = [
            "From the detection limit upward, 95% of blends are rejected at every tested fraction.",
            format_validation_errors(stated_errors, error),
            *_fit_verifier(state).describe_small_classes(alpha),
        ]
        self.summary.show_text(
            f"{sentence}.",
            " ".join(filter(None, notes)),
            _format_script(state, *setup, f"validation = {call}", "print(validation.classes)"),
        )


def _describe_findings(results: pd.DataFrame) -> str:
    counts, claims = Counter(results["finding"]), results["claimed"].unique()
    text = f"Claimed class {claims[0]}: " if len(claims) == 1 else ""
    tested_count = results["p_value"].count()
    text += f"{results['accepted'].sum():,} of {format_count(tested_count, 'claim')} accepted"
    if counts["few values"]:
        text += f", {counts['few values']:,} on too few values to exclude a blend"
    if rejected := [format_count(counts[k], k) for k in ("blend", "outlier") if counts[k]]:
        text += f". Rejected: {' and '.join(rejected)}"
    if untested_count := len(results) - tested_count:
        text += f". Not tested: {format_count(untested_count, 'sample')}"
    return f"{text}."


def _get_samples(state: AppState) -> Dataset | None:
    return state.samples if state.has_samples else None


def _add_alpha_box(form: Form, store: Store) -> None:
    form.add_number(
        "alpha",
        "Significance level α",
        (0.001, 0.5),
        "The rate of false rejections.",
        store.state.table.alpha,
        step=0.001,
        slider=False,
        on_change=lambda alpha: store.update_table(alpha=alpha),
    )


@cache_by("preprocessing")
def _fit_verifier(state: AppState) -> ClaimVerifier:
    return ClaimVerifier(state.data, state.preprocessing)


@cache_by(*SAMPLES_KEY)
def _read_claims(state: AppState, claim: str) -> tuple[Dataset, Any]:
    """Return the samples, and the claimed class or the column of claims."""
    source = state.table.samples_source
    if source is None or claim.startswith(CLASS_PREFIX):
        return state.samples, claim.removeprefix(CLASS_PREFIX)
    content: Any = source.content.value
    column, options = claim.removeprefix(COLUMN_PREFIX), source.options
    samples, claimed = read_claims(content, state.data, column, name=source.name, **options)
    return with_errors(samples, state.assumed_error), claimed


@cache_by("preprocessing", "table.alpha", *SAMPLES_KEY)
def _verify_claims(state: AppState, claim: str, per_sample: bool) -> pd.DataFrame:
    verify = verify_claims_per_sample if per_sample else ClaimVerifier.verify
    return verify(_fit_verifier(state), *_read_claims(state, claim), state.table.alpha)


@cache_by("preprocessing", "table.alpha", "seed", *SAMPLES_KEY, max_size=4)
def _cross_validate(state: AppState, adulterant: Any, *, progress: Progress) -> ClaimValidation:
    return cross_validate_claims(
        _fit_verifier(state),
        state.table.alpha,
        adulterant=adulterant,
        error=state.assumed_error,
        samples=_get_samples(state),
        random_state=state.seed,
        progress=progress,
    )


def _create_report(state: AppState, claim: str, per_sample: bool) -> bytes:
    settings = {"claim": claim.partition(" ")[2], "alpha": state.table.alpha}
    record = create_record(
        state.data,
        _read_claims(state, claim)[0],
        _verify_claims(state, claim, per_sample),
        model=state.loaded_model,
        verifier=_fit_verifier(state),
        settings=settings | {"error": state.assumed_error, "per_sample": per_sample},
    )
    validation = _cross_validate(state, None, progress=ignore_progress)
    return build_report(record=record, validation=validation).encode()


def _format_claims_code(state: AppState, claim: str) -> list[str]:
    """Return the lines of a script that assign `samples` and `claimed`."""
    source, (first, *others) = state.table.samples_source, state.format_samples_code()
    if source is None or claim.startswith(CLASS_PREFIX):
        return [first, *others, f"claimed = {claim.removeprefix(CLASS_PREFIX)!r}"]
    column = repr(claim.removeprefix(COLUMN_PREFIX))
    call = format_call("read_claims", repr(source.name), "data", column, **source.options)
    return [
        "from wineclass.inference.verify import read_claims",
        f"samples, claimed = {call}",
        *others,
    ]


def _format_script(state: AppState, *lines: str) -> str:
    return state.format_script(
        "from wineclass.inference.claims import ClaimVerifier",
        f"verifier = ClaimVerifier(data, {list(state.preprocessing)!r})",
        *lines,
        split=False,
    )
