"""What to train, as frozen dataclasses. The defaults live in conf/; None marks a key that does not apply."""
