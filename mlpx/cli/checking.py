"""`mlpx check`: run the comparison on each configuration of a plan."""

from mlpx import rules
from mlpx.check import check
from mlpx.data import Loader
from mlpx.rules.values import show
from mlpx.spec.keys import flatten
from mlpx.spec.plan import Plan
from mlpx.spec.trial import Config


def check_plan(plan: Plan) -> int:
    """Check each configuration with its first seed on its first split."""
    loader = Loader(None)
    seeds: dict[Config, int] = {}
    for config, seed in {trial.config: trial.seed for trial in reversed(plan.trials)}.items():
        seeds[rules.settle(config, loader.load(config.data).task)] = seed
    rules.check_asked(plan.asked, seeds)
    passed = True
    for config, seed in reversed(seeds.items()):
        source = loader.load(config.data)
        result = check(config, seed, source.dataset(*source.splits[0]), probe=plan.probe)
        if len(seeds) > 1:
            print(f"\n{_label(config, list(seeds))}")
        print(*result.lines, sep="\n")
        passed &= result.passed
    return 0 if passed else 1


def _label(config: Config, others: list[Config]) -> str:
    """The settings that tell a configuration from the others."""
    tables = [flatten(other) for other in others]
    varied = {key: value for key, value in flatten(config).items() if any(t[key] != value for t in tables)}
    return " ".join(f"{key}={show(value)}" for key, value in varied.items() if value is not None)
