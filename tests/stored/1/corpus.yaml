format_version: 1
name: stories
description: Every key that a corpus.yaml of this version can have.
synthetic: true
source: recordings
dev_source: dev.csv
test_source: test.csv
language: erk
tiers: ['tx@*']
encoding: cp1252
columns: {audio: Tape, text: Nafsan}
pair: {story.eaf: tape 1.wav}
exclude:
  - {file: story.eaf, item: XX1-001, recording: tape 1, tier: tx@A, speaker: A, start: 1:15.5, end: 80}
languages:
  - {speaker: B, language: bis}
channels:
  - {speaker: B, channel: 2}
max_overlap: 0.25
orthography: {letters: [$, 7], markers: [zz]}
brackets: {'[]': drop, '[sings]': incomplete}
characters: {p$: p̃}
split_by: speaker
seed: 7
access:
  level: conditions
  closed: [XX1-002]
  allow_closed: [XX1-002]
  rights: The speakers
  licence: CC-BY-4.0
  citation: Made-up stories
  keep_speaker_names: true
training:
  all: {lora_rank: 8}
  default: {learning_rate: 5e-4}
  paper: {warmup_steps: 45}
