"""The dashboard's components: their state in Python, and their rendering in .js files."""

import re
from importlib import resources


def read_assets(suffix: str) -> str:
    """Return the concatenated text of this package's files whose names end with `suffix`."""
    paths = sorted(resources.files(__name__).iterdir(), key=lambda path: path.name)
    return "\n".join(path.read_text("utf-8") for path in paths if path.name.endswith(suffix))


def read_plotly_script() -> bytes:
    """Return the plotly package's plotly.js, without the function that wraps it as a module.

    Browsers parse that function's 4.7 MB again when it is called: a quarter of the loading time.
    """
    script = (resources.files("plotly") / "package_data/plotly.min.js").read_bytes()
    wrapped = rb"\A(/\*.*?\*/\n)\(.{0,400}?\(\) => \{\n(.*)\nreturn Plotly;\n\}\)\);\s*\Z"
    return re.sub(wrapped, rb"\1\2", script, flags=re.DOTALL)
