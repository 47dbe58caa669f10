"""Runs a Python program once in each of many folders, and pays for its imports only once.

Usage: replay.py PROGRAM FOLDER...

Each folder has case.json, with "args" and "env", and gets the files stdout and code.
"""
import json
import os
import runpy
import sys

import pbr.version  # noqa: F401
import pystache  # noqa: F401
import yaml  # noqa: F401


def become(program, folder):
    os.chdir(folder)
    with open("case.json") as file:
        case = json.load(file)

    os.environ.update(variable.split("=", 1) for variable in case["env"])
    os.dup2(os.open("stdout", os.O_WRONLY | os.O_CREAT, 0o600), 1)
    sys.argv = [program] + case["args"]

    runpy.run_path(program, run_name="__main__")
    sys.exit()


def main(program, *folders):
    for folder in folders:
        child = os.fork()
        if child == 0:
            become(program, folder)

        _, status = os.waitpid(child, 0)
        with open(os.path.join(folder, "code"), "w") as file:
            file.write(str(os.waitstatus_to_exitcode(status)))


main(*sys.argv[1:])
