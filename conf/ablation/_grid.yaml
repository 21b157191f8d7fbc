# @package _global_
hydra:
  mode: MULTIRUN

# The novel test is skipped for a dataset without that split.
tests:
  test: {split: test}
  novel: {split: novel}
