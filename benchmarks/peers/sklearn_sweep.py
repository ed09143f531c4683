"""scikit-learn's MLP, one process per core.

    python sklearn_sweep.py WORKLOAD

Times one trial on each core at once and scales that to the whole sweep. Prints one JSON line.
Start-up and the validation after each epoch are left out, in the peer's favour.
"""

import json
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from workloads import find

work = find(sys.argv[1])
cores = os.cpu_count() or 1
workers = min(cores, work.trials)


def train(seed: int) -> float:
    warnings.simplefilter("ignore", ConvergenceWarning)
    data = work.data()
    model = (MLPRegressor if work.regression else MLPClassifier)(
        hidden_layer_sizes=work.widths[1:-1],
        activation=work.activation,
        solver=work.optim,
        learning_rate_init=work.lrs[0],
        batch_size=work.batch_size,
        max_iter=work.epochs,
        n_iter_no_change=work.epochs,
        momentum=0,
        alpha=0,
        random_state=seed,
    )
    with threadpool_limits(cores // workers):
        began = time.perf_counter()
        model.fit(data["x_train"], data["y_train"]).score(data["x_test"], data["y_test"])
        return time.perf_counter() - began


if __name__ == "__main__":
    with ProcessPoolExecutor(workers) as pool:
        seconds = max(pool.map(train, range(workers)))
    print(json.dumps({"train_seconds": round(seconds * work.trials / workers, 3)}))
