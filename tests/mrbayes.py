"""Running the real MrBayes, and reading what it writes."""

import subprocess

import numpy as np


def run(folder, file):
    result = subprocess.run(
        ["mb", file], cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert "Error" not in result.stdout, result.stdout[-2000:]
    return result.stdout


def read_columns(path):
    """A .p file, by column."""
    _, header, *rows = path.read_text().splitlines()
    return dict(zip(header.split(), np.loadtxt(rows, ndmin=2).T, strict=True))
