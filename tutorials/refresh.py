"""Run notebooks and store their outputs, without timings or progress bars.

    python tutorials/refresh.py [NOTEBOOK ...]

With no argument, all are run. The last one uses real data if the variable MINIBOONE holds the
absolute path of a copy.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))
# A back end that the caller chose for scripts would leave the notebooks without their figures.
ENVIRONMENT = {"TQDM_DISABLE": "1", "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
# Small images keep the repository small.
KERNEL_ARGUMENTS = ["--InlineBackend.print_figure_kwargs={'dpi': 80, 'bbox_inches': 'tight'}"]


def run(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, run in an empty folder. A cell that fails raises an error."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        timeout=None,
        startup_timeout=600,
        record_timing=False,
        coalesce_streams=True,
        extra_arguments=KERNEL_ARGUMENTS,
    )
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder, env=os.environ | ENVIRONMENT)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        print(path.name, flush=True)
        nbformat.write(run(path), path)
