"""Option probabilities from vision-language models. Only `load` imports torch."""

import os

# Torch's idle threads would spin for milliseconds, on the cores that `fast.int7` is waiting for.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
