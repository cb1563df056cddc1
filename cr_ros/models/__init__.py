"""Option probabilities from vision-language models. Only `load` imports torch."""
