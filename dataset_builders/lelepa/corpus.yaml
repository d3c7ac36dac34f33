# quasr build dataset_builders/lelepa --source PATH
# PATH is a folder or zip of PARADISEC items in Lelepa, from collections SL1, NT6, NT7 and NT9.
# ../README.md says how to get them; docs/building.md describes every key.
format_version: 1
language: lpa

training:
  paper:
    warmup_steps: 120
