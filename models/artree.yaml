# ARTree, the paper's baseline: the taxa in the file's order, one a step.
extends: paper

model:
  embeddings: false
  ordering: input
  attention: false
  schedule: sequential

variational:
  samples: 10
  surrogate: false
