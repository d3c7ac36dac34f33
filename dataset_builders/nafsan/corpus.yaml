# quasr build dataset_builders/nafsan --source PATH
# PATH is a folder or zip of PARADISEC items in Nafsan, from collections NT1, NT3, NT4, NT5, NT7 and NT9.
# ../README.md says how to get them; docs/building.md describes every key.
format_version: 1
language: erk

# Older transcripts type the labial-velars p̃ and m̃ as p$ and m$.
orthography:
  letters: "$"
characters: {"p$": p̃, "m$": m̃, "P$": P̃, "M$": M̃}

training:
  paper:
    warmup_steps: 370
