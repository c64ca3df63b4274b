"""The options of ``fit``, ``decode``, ``score``, ``diagnose``, ``chain`` and ``ctmc``."""

import argparse
import math
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from cmarkov.cli.streams import Subparsers

FAMILIES = ("gaussian", "gmm", "poisson", "categorical", "multinomial")


def register(subparsers: Subparsers) -> None:
    """Add the six commands."""
    _add_fit(_command(subparsers, "fit", "fitting", "fit a hidden Markov model to a table"))

    parser = _command(subparsers, "decode", "applying", "give each row its hidden state")
    parser.add_argument("-o", "--output", metavar="TABLE", help="default: standard output")
    parser.add_argument(
        "--method",
        choices=("viterbi", "map", "filter"),
        default="viterbi",
        help="the likeliest path (default), or each row's likeliest state given all rows (map) "
        "or only those up to it (filter)",
    )
    parser.add_argument("--probabilities", action="store_true", help="add a column for each state")

    parser = _command(subparsers, "score", "applying", "give the log-likelihood of each sequence")
    parser.add_argument("-o", "--output", metavar="TABLE", help="write a row for each sequence")

    _command(subparsers, "diagnose", "applying", "say what is wrong with a fitted model")
    _add_chain(_command(subparsers, "chain", "chain", "estimate a Markov chain from a table"))
    _add_ctmc(_command(subparsers, "ctmc", "continuous", "estimate rates in continuous time"))


def _command(subparsers: Subparsers, name: str, module: str, purpose: str) -> Any:
    def run(options: argparse.Namespace) -> None:
        getattr(import_module(f"cmarkov.cli.tables.{module}"), name)(options)

    parser = subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    parser.set_defaults(run=run)
    has_model = module == "applying"
    if has_model:
        parser.add_argument("model", metavar="MODEL", help="from cmarkov fit or cmarkov.save")
    parser.add_argument("file", metavar="FILE", help="CSV, TSV or Parquet; - is standard input")
    saved = " (default: the model's; '' for none)" if has_model else ""
    named = {"metavar": "COLUMN", "type": str if has_model else _name}
    parser.add_argument("--id", help=f"tells the sequences apart{saved}", **named)
    parser.add_argument("--time", required=name == "ctmc", help=f"orders the rows{saved}", **named)
    if has_model:
        _add_list(parser, "--columns", "COLUMN", "the observations (default: the model's)", "-c")
        parser.add_argument(
            "--unknown",
            choices=("refuse", "missing"),
            default="refuse",
            help="what to do with a symbol that the model lacks (default: refuse)",
        )
    else:
        parser.add_argument("-o", "--output", metavar="MODEL", help="save the model to this file")

    group = parser.add_argument_group("reading the file")
    group.add_argument("--encoding", default="utf-8", help="cp1252, utf-16, ... (default: utf-8)")
    group.add_argument("--decimal", choices=("point", "comma"), help="if the numbers leave doubt")
    group.add_argument(
        "--dates",
        choices=("dmy", "mdy", "ymd", "serial", "none"),
        help="their order, if in doubt; serial for a spreadsheet's day numbers; none for numbers "
        "that only look like dates",
    )
    group.add_argument(
        "--all-rows", action="store_true", help="rows that look like totals or units are data"
    )
    group.add_argument(
        "--missing", action="append", default=[], metavar="TEXT", help="also means a missing value"
    )
    group.add_argument(
        "--spelling", choices=("merge", "exact"), help="whether labels like Up and UP are one"
    )
    if name != "ctmc":
        group.add_argument(
            "--ties",
            choices=("refuse", "keep"),
            help="keep takes rows with the same id and time in the file's order",
        )
    group = parser.add_argument_group("reporting")
    group.add_argument("--json", action="store_true", help="print the results as JSON")
    group.add_argument("--plot", metavar="PICTURE", help="draw them: .png, .svg or .pdf")
    group.add_argument("-q", "--quiet", action="store_true", help="show no progress or notes")
    parser.add_argument("-j", "--jobs", type=_whole(1, 1024), metavar="N", help="threads")
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--columns", "COLUMN", "the observations", "-c", required=True)
    parser.add_argument(
        "-f", "--family", choices=FAMILIES, default="gaussian", help="default: gaussian"
    )
    parser.add_argument(
        "-n",
        "--states",
        type=_span(16_384),
        required=True,
        metavar="N",
        help="a number, or a range such as 1-6 to choose from",
    )
    parser.add_argument(
        "--criterion", choices=("bic", "aic", "heldout"), default="bic", help="default: bic"
    )
    parser.add_argument(
        "--covariance", choices=("diag", "full", "spherical", "tied"), help="default: diag"
    )
    parser.add_argument("--variational", action="store_true", help="fit by variational Bayes")
    for flag, lowest, highest, default, purpose in (
        ("--mixtures", 1, 16_384, None, "Gaussians in each state of a gmm (default: 2)"),
        ("--min-count", 1, 2**62, None, "pool rarer symbols, and new ones later, as <unk>"),
        ("--starts", 1, 10**6, 8, "starting points, of which the best is kept (default: 8)"),
        ("--iterations", 1, 10**9, 500, "the most for each start (default: 500)"),
        ("--seed", 0, 2**32 - 1, 0, "for the starting points (default: 0)"),
    ):
        kind = _whole(lowest, highest)
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=purpose)
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-3,
        metavar="GAIN",
        help="stop when an iteration gains less log-likelihood (default: 0.001)",
    )


def _add_chain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state", required=True, type=_name, metavar="COLUMN", help="the states")
    parser.add_argument(
        "--order",
        type=_span(32),
        default=range(1, 2),
        metavar="N",
        help="how many past states matter, or a range such as 1-3 to choose from (default: 1)",
    )
    parser.add_argument(
        "--smoothing", type=_amount, default=0.0, metavar="COUNT", help="added to every transition"
    )
    parser.add_argument("--max-gap", metavar="TIME", help="a longer pause starts a new sequence")
    parser.add_argument("--end", type=_name, metavar="LABEL", help="a state to end each sequence")
    _add_list(parser, "--target", "STATE", "give the chance and the time to reach one of these")
    _add_list(parser, "--after", "STATE", "give the likeliest states after this history")


def _add_ctmc(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_mutually_exclusive_group(required=True)
    kinds.add_argument("--paths", action="store_true", help="every jump has a row")
    kinds.add_argument("--panel", action="store_true", help="rows are visits, with jumps between")
    kinds.add_argument(
        "--hidden",
        choices=("gaussian", "poisson", "misclassification"),
        help="rows are visits that give only a reading, or a state that may be wrong",
    )
    parser.add_argument(
        "--state", type=_name, metavar="COLUMN", help="the states; with --readings, those known"
    )
    _add_list(parser, "--allow", "FROM:TO,TO", "the possible jumps (default: those seen)")
    _add_list(parser, "--exact", "STATE", "absorbing states whose time of entry is exact")
    _add_list(parser, "--censored", "LABEL:STATE,STATE", "labels that mean one of several states")
    _add_list(parser, "--covariates", "COLUMN", "numbers that scale the rates")
    _add_list(parser, "--factors", "COLUMN", "categories that scale the rates")
    parser.add_argument("--unit", help="of the rates, for dates: hour, year, ... (default: day)")
    parser.add_argument("--until", metavar="TIME", help="when observation of the paths ended")
    parser.add_argument(
        "--horizon", type=_amount, metavar="TIME", help="give the probabilities after this long"
    )
    _add_list(parser, "--target", "STATE", "give the chance and the time to reach one of these")
    _add_list(parser, "--readings", "COLUMN", "what a hidden model observes")
    parser.add_argument("--start", metavar="STATE", help="at each first row (default: estimated)")
    parser.add_argument(
        "--exact-reading", type=float, metavar="CODE", help="a reading that marks the exact state"
    )
    parser.add_argument(
        "--remaining-life", metavar="TABLE", help="write each id's time left after its last row"
    )


def _add_list(
    parser: argparse.ArgumentParser, flag: str, item: str, purpose: str, *short: str, **more: Any
) -> None:
    parser.add_argument(
        *short,
        flag,
        nargs="+",
        action="extend",
        default=[],
        type=_name,
        metavar=item,
        help=purpose,
        **more,
    )


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def _whole(lowest: int, highest: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (re.fullmatch(r"\d{1,20}", text) and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {lowest} to {highest:,}"
            )
        return int(text)

    return read


def _span(highest: int) -> Callable[[str], range]:
    def read(text: str) -> range:
        ends = [
            _whole(1, highest)(end) for end in re.split(r"(?<=\d)(?:-|:|\.\.)", text, maxsplit=1)
        ]
        if ends[0] > ends[-1]:
            raise argparse.ArgumentTypeError(f"the range {text} must ascend")
        return range(ends[0], ends[-1] + 1)

    return read


def _amount(text: str) -> float:
    try:
        if 0 <= (value := float(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0")
