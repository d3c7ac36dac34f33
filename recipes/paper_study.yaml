# The QuaSR paper's study (arXiv 2607.03658), with three seeds. From the repository's root:
#     quasr study --config recipes/paper_study.yaml
# First build each corpus with --preset paper, as dataset_builders/README.md describes.
# Each key is a flag of quasr study.
dataset:
  - dataset_builders/bislama
  - dataset_builders/nafsan
  - dataset_builders/lelepa
  - dataset_builders/nguna
preset: paper
methods: [baseline, C, AT, AQ, TQ, ATQ, filter10, filter20]
seeds: 3
output_dir: runs/paper-study
