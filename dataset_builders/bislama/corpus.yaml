# quasr build dataset_builders/bislama --source PATH
# PATH is a folder or zip of PARADISEC items in Bislama, from collections LD1, NT1, AB1, AM2 and DLGP1.
# ../README.md says how to get them; docs/building.md describes every key.
format_version: 1
language: bis

training:
  paper:
    warmup_steps: 500
