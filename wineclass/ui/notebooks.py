"""The dashboard notebooks, and the kernel specification that runs them."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpec, KernelSpecManager

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the notebooks inside the package; a checkout has them beside it.
NOTEBOOK_DIRECTORY = next(
    parent / "dashboards"
    for parent in (_PACKAGE_DIRECTORY, _PACKAGE_DIRECTORY.parent)
    if (parent / "dashboards").is_dir()
)


def copy_notebooks(output_directory: Path) -> None:
    """Copy the notebooks that `output_directory` lacks; existing ones may hold user edits."""
    output_directory.mkdir(exist_ok=True)
    for notebook in NOTEBOOK_DIRECTORY.glob("*.ipynb"):
        if not os.path.lexists(output_directory / notebook.name):
            shutil.copyfile(notebook, output_directory / notebook.name)


def start_precompilation() -> None:
    """Fill Numba's cache in a background process, so that no page waits for the compiler."""
    command = [sys.executable, "-P", "-m", "wineclass.precompile"]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    threading.Thread(target=subprocess.run, args=[command], kwargs=options, daemon=True).start()


class NativeKernelSpecManager(KernelSpecManager):
    """Resolves "python3" to this interpreter, even if the user has a kernel of that name."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        if kernel_name != NATIVE_KERNEL_NAME:
            return super().get_kernel_spec(kernel_name)
        return KernelSpecManager(parent=self, kernel_dirs=[]).get_kernel_spec(kernel_name)
