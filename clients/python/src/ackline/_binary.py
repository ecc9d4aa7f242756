"""Finds the `ackline` binary."""

import os
import shutil
import sysconfig

from . import _values


def find_binary() -> str:
    if named := _values.variable("ACKLINE_BINARY"):
        if found := shutil.which(named):
            return found
        raise RuntimeError(f"ACKLINE_BINARY is {named!r}, which is not a program that can be run")
    # The wheel puts it beside the interpreter, which a test runner need not have on its PATH.
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if found := shutil.which("ackline", path=os.pathsep.join(folders)):
        return found
    raise RuntimeError(
        f"this needs the ackline binary, which is neither in {folders[0]} nor on the PATH: "
        "install the package from its wheel, or set ACKLINE_BINARY"
    )
