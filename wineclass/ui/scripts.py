"""Lines of the scripts behind "Copy as Python". A user's text enters them only through repr."""

from typing import Any

from wineclass.models.methods import Method

PRINT_TEST_SCORES = """\
predicted = wc.apply_model(model, test)["predicted"]
print(wc.confusion(test.y, predicted, data.classes))
correct = predicted.to_numpy() == test.labels
print(f"{correct.sum():,} of {len(test):,} test rows correct: {correct.mean():.1%}")"""


def format_call(function: str, /, *expressions: str, **options: Any) -> str:
    """Return a call whose positional arguments are code and whose keywords are values."""
    arguments = [*expressions, *(f"{name}={value!r}" for name, value in options.items())]
    return f"{function}({', '.join(arguments)})"


def format_fit(method: Method, seed: int, rows: str = "train", extra_arguments: str = "") -> str:
    """Return the lines that assign `method` and `model`."""
    call = f"wc.fit_model(method, {rows}, random_state={seed}{extra_arguments})"
    return f"method = wc.{method!r}\nmodel = {call}"


def format_test_subset(stride: int) -> list[str]:
    """Return the line that keeps every `stride`-th row of `test`, or no line if that is all."""
    return [f"test = test.take(slice(None, None, {stride}))"] if stride > 1 else []
