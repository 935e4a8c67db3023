"""The ways to choose a summary tree. Commands import this at start-up, so it stays light."""

from enum import StrEnum


class Method(StrEnum):
    MAJORITY = "majority"
    ALL_COMPATIBLE = "allcompat"
    MOST_CREDIBLE = "mcc"
