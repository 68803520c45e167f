"""Run a notebook's cells in a new process that has the libraries loaded already.

A Jupyter kernel would spend seconds on those imports, for each of many notebooks.
"""

import gc
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
PRELOADED = [
    "IPython.core.interactiveshell",
    "matplotlib.pyplot",
    "matplotlib_inline.backend_inline",
    "pbgd_lit.experiments.baseline",
    "pbgd_lit.files.model_files",
    "pbgd_lit.tools.report",
    "sklearn.datasets",
    "sklearn.ensemble",
]


def run_cells(path):
    gc.freeze()  # or the first collection copies the parent's memory
    import matplotlib
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    os.environ.pop("PBGD_LIT_DATA", None)  # a reader has no data sets
    os.chdir(path.parent)
    if (style := path.with_name("matplotlibrc")).exists():
        matplotlib.rc_file(style)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.enable_gui = lambda gui=None: None  # there is no event loop to start
    shell.enable_matplotlib("inline")
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            result = shell.run_cell(source := "".join(cell["source"]))
            if not result.success:
                error = result.error_before_exec or result.error_in_exec
                raise RuntimeError(f"{error!r} in this cell:\n{source}")


def run_in_new_process(path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        pool.submit(run_cells, path).result()
