"""The formats that trees are written in. Commands import this at start-up, so it stays light."""

from enum import StrEnum


class TreeFormat(StrEnum):
    NEXUS = "nexus"
    NEWICK = "newick"
