format_version: 1
name: tones
description: Made-up words over pure tones.
synthetic: true
source: ../source
language: erk
orthography: {letters: [$, 7], markers: [zz]}
access: {level: open, licence: CC0-1.0}
training:
  all: {lora_rank: 1}
