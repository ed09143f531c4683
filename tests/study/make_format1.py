"""Makes the stored study that every later release must open: python -m tests.study.make_format1"""

import shutil
from pathlib import Path

from mlpx import config, runner
from tests.runner.sweeps import flowers

FOLDER = Path(__file__).with_name("format1")
SETTINGS = ["data=table", "data.path=memory:data", "data.target=kind", "data.folds=2", "model.hidden=[3]"]
SETTINGS += ["train.epochs=3", "train.diagnostics=true", "optim=adam", "report=false", "workers=1"]

if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    for axes in ["optim.lr=0.1"], ["optim.lr=0.01,0.1", "seed=0,1"]:
        plan = config.plan(["-m", *SETTINGS, *axes, "out=tests/study/format1"])
        runner.run(plan, {"memory:data": flowers()})
    (FOLDER / ".mlpx.lock").unlink(missing_ok=True)
