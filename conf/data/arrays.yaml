# An .npz file with x_train, y_train, x_test, y_test and optionally x_val, y_val, used as they are.
name: arrays
path: null  # required
task: auto  # classification or regression; auto takes floats for amounts, and anything else for labels
n_train: null  # train on this many of the training rows
seed: 0  # draws those rows
