"""The model that a `mrbayes` block sets up. What we cannot honour is refused by name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.nexus_sets import set_key
from mdtree_cli.formats.partitions import Part, by_data_type, named_partition
from mdtree_cli.formats.source import blaming, excerpt

_HARMLESS_COMMANDS = """about acknowledgments calibrate charstat citations comparetree constraint
    databreaks disclaimer help log manual outgroup pairs partition plot propset quit report
    showbeagle showmatrix showmcmctrees showmodel showmoves showparams showusertrees
    speciespartition startvals sump sumss sumt taxastat taxset version""".split()  # noqa: SIM905
_ANALYSES = ("mcmc", "ss")
_COMMANDS = (*_ANALYSES, "mcmcp", "ssp", "ctype", "link", "unlink", "lset", "prset", "set")
_MODEL_OPTIONS = """nucmodel nst rates ngammacat covarion coding parsmodel tratiopr revmatpr
    aamodelpr statefreqpr shapepr pinvarpr symdirihyperpr ratepr""".split()  # noqa: SIM905
_TREE_OPTIONS = ("topologypr", "brlenspr")
_IDLE_OPTIONS = """code ploidy nlnormcat nmixtcat nbetacat omegavar usegibbs gibbsfreq aarevmatpr
    revratepr omegapr ny98omega1pr ny98omega3pr m3omegapr codoncatfreqs ratecorrpr covswitchpr
    treeagepr speciationpr extinctionpr fossilizationpr samplestrat sampleprob popsizepr popvarpr
    nodeagepr clockratepr clockvarpr cppratepr cppmultdevpr tk02varpr igrvarpr mixedvarpr
    generatepr growthpr""".split()  # noqa: SIM905
"""These act only under a setting that is itself refused, such as a clock or a codon model."""
_LINKS = {
    "tratio": "kappa",
    "revmat": "exchange",
    "statefreq": "frequencies",
    "shape": "shape",
    "pinvar": "invariant",
}
_TREE_LINKS = ("topology", "brlens")
_OPTION = re.compile(r"(\w++)=((?:\([^()]*+\)|[^\s(])++)")


@dataclass
class Division:
    """One partition's settings, in lower case and as written."""

    part: Part
    options: dict[str, str] = field(default_factory=dict)
    links: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_LINKS.values(), 0))


@dataclass
class Block:
    divisions: list[Division]
    sets_partition: bool = False
    sets_model: bool = False
    """Whether it has any lset or prset, and so takes MrBayes' defaults for the rest."""
    orders_states: bool = False
    notes: list[str] = field(default_factory=list)


def read_block(alignment: Alignment) -> Block:
    """The settings in force at the block's first analysis."""
    block, has_run = _fresh(by_data_type(alignment)), False
    for serial, command in enumerate(alignment.mrbayes_commands, 1):
        word, _, arguments = command.partition(" ")
        keyword = in_full(word.lower(), (*_COMMANDS, *_HARMLESS_COMMANDS))
        if has_run:
            if keyword in ("lset", "prset", "link", "unlink", "ctype") and not block.notes:
                block.notes.append("settings after the mrbayes block's first analysis are ignored")
            continue
        with blaming(excerpt(command)):
            if keyword == "set":
                for value in _values(arguments, "partition"):
                    block = _fresh(_partition(value, alignment), sets_partition=True)
            elif keyword not in _HARMLESS_COMMANDS:
                _obey(block, keyword, arguments, serial)
        has_run = keyword in _ANALYSES
    return block


def in_full(word: str, names: Collection[str]) -> str:
    """MrBayes takes any unambiguous start of a word."""
    matches = [name for name in names if name.startswith(word)]
    return matches[0] if len(matches) == 1 else word


def _fresh(parts: list[Part], sets_partition: bool = False) -> Block:
    """Choosing a partition resets every setting, as in MrBayes."""
    return Block([Division(part._replace(model=None)) for part in parts], sets_partition)


def _partition(value: str, alignment: Alignment) -> list[Part]:
    for number, name in enumerate(["default", *alignment.partitions], 1):
        if set_key(value) in (set_key(name), str(number)):
            return named_partition(name, alignment) if number > 1 else by_data_type(alignment)
    raise InputError("no such partition is defined")


def _obey(block: Block, keyword: str, arguments: str, serial: int) -> None:
    if keyword in ("lset", "prset"):
        block.sets_model = True
        targets = block.divisions
        for key, value in _options(arguments, strict=True):
            key = in_full(key, ("applyto", *_MODEL_OPTIONS, *_TREE_OPTIONS, *_IDLE_OPTIONS))
            if key == "applyto":
                targets = _chosen(value, block)
            elif key in (*_MODEL_OPTIONS, *_TREE_OPTIONS):
                for division in targets:
                    division.options[key] = value
            elif key not in _IDLE_OPTIONS:
                raise InputError(f"{key} is not a setting that mdtree knows; remove it")
    elif keyword in ("link", "unlink"):
        for key, value in _options(arguments, strict=True):
            key = in_full(key, (*_LINKS, *_TREE_LINKS, "statefreqs"))
            key = "statefreq" if len(key) > 1 and "statefreqs".startswith(key) else key
            for offset, division in enumerate(_chosen(value, block), 1):
                group = serial * (len(block.divisions) + 1) + offset * (keyword == "unlink")
                division.links[_LINKS.get(key, key)] = group
    elif keyword == "ctype":
        block.orders_states |= not arguments.lower().lstrip().startswith("u")
    elif keyword in _COMMANDS:
        if any(value.startswith("n") for value in _values(arguments, "data")):
            raise InputError("data=no is not supported; to sample the prior, make every cell '?'")
    else:
        raise InputError(f"the command {keyword} is not supported; remove it")


def _options(arguments: str, strict: bool = False) -> Iterator[tuple[str, str]]:
    text = re.sub(r" (?=[=(),:])|(?<=[=(,:]) ", "", arguments.lower()).replace(")", ") ")
    if strict and (rest := _OPTION.sub("", text).strip(" ,")):
        raise InputError(f"cannot read {excerpt(rest)}; expected NAME=VALUE")
    return ((match[1], match[2]) for match in _OPTION.finditer(text))


def _values(arguments: str, name: str) -> list[str]:
    return [value for key, value in _options(arguments) if len(key) > 2 and name.startswith(key)]


def _chosen(listed: str, block: Block) -> list[Division]:
    """The partitions in a list such as (1,3-5) or (all)."""
    count, chosen = len(block.divisions), set[int]()
    for item in re.split("[, ]+", re.sub(" ?- ?", "-", listed.strip("() "))):
        bounds = re.fullmatch(
            r"([0-9]{1,9})(?:-([0-9]{1,9}))?", f"1-{count}" if item == "all" else item
        )
        first, last = (int(bounds[1]), int(bounds[2] or bounds[1])) if bounds else (0, 0)
        if not 1 <= first <= last <= count:
            raise InputError(f"{listed} must list partitions from 1 to {count}, or all")
        chosen.update(range(first - 1, last))
    return [block.divisions[index] for index in sorted(chosen)]
