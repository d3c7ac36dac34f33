# quasr build dataset_builders/demo
# The bundled synthetic corpus. Apart from the source, this is the corpus.yaml that ships with it.
source: ../../quasr_hf/dataset/demo_corpus
format_version: 1
description: >-
  An invented language, spoken by the espeak-ng synthesiser. It holds no person's voice. Some clips are
  noisy and some transcripts are wrong on purpose.
synthetic: true
language: qaa  # reserved for local use

access:
  level: open
  rights: Synthetic speech, made for this package.

training:
  all:
    model: openai/whisper-tiny
    num_train_epochs: 5
