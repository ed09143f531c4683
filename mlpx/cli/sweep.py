"""`mlpx [overrides]`: train a sweep, or answer one of Hydra's flags."""

from argparse import Namespace
from importlib.resources import files

from mlpx.cli.terminal import Parser, console
from mlpx.errors import InputError
from mlpx.version import __version__


def run(words: list[str]) -> int:
    arguments = _parser().parse_intermixed_args(words)
    if arguments.config_name:  # The files at the top of the user's folder are the group `user`.
        arguments.overrides = [f"user={arguments.config_name.removesuffix('.yaml')}", *arguments.overrides]
    if arguments.help:
        print(_help(arguments.config_dir))
    elif arguments.version:
        print(f"mlpx {__version__}")
    elif arguments.shell_completion or arguments.hydra_help:
        _ask_hydra(arguments, words)
    elif arguments.cfg or arguments.info:
        _show_config(arguments)
    elif arguments.resolve or arguments.package:
        raise InputError("--resolve and --package go with --cfg job.")
    else:
        return _train(arguments)
    return 0


def _parser() -> Parser:
    """Hydra's flags, which may stand anywhere among the overrides."""
    parser = Parser(prog="mlpx", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=topics)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    for flag in "--hydra-help", "--resolve", "--version":
        parser.add_argument(flag, action="store_true")
    return parser


def _train(arguments: Namespace) -> int:
    from mlpx import config

    plan = config.plan(["-m"] * arguments.multirun + arguments.overrides, arguments.config_dir)

    from mlpx import runner  # Only now, so that a mistake in the overrides is reported sooner.

    return runner.run(plan, console=console()).exit_status


def _show_config(arguments: Namespace) -> None:
    from mlpx.config.printing import print_info, to_yaml

    command = arguments.overrides, arguments.config_dir
    if arguments.info:
        print_info(*command, arguments.info)
    else:
        print(to_yaml(*command, arguments.cfg, arguments.package, arguments.resolve), end="")


def _ask_hydra(arguments: Namespace, words: list[str]) -> None:
    from mlpx.config.composition import explained
    from mlpx.config.files import Files
    from mlpx.config.session import hand_to_hydra

    with explained():
        hand_to_hydra(Files.find(arguments.config_dir), words)


def _help(config_dir: str | None) -> str:
    from mlpx.config.reference import key_lists

    template = files("mlpx.cli").joinpath("help.txt").read_text("utf-8")
    return template.format_map(key_lists(config_dir)).rstrip()
