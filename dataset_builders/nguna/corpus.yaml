# quasr build dataset_builders/nguna --source PATH
# PATH is a folder or zip of PARADISEC items in Nguna, from collections AS1, EF1, AC1 and AC2.
# ../README.md says how to get them; docs/building.md describes every key.
format_version: 1
language: llp

training:
  paper:
    warmup_steps: 45
