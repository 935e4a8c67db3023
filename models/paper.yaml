# MDTree as published. docs/method.md says where the paper is silent or cannot be followed.
# A file given to --preset can start from this one, with `extends: paper`.

model:
  embedding_width: 768
  ordering_width: 32
  steps: 6
  builder_width: 100
  parsimony: false
  biases: false
  branch_width: 100

variational:
  steps: 500000             # --max-time fits the whole schedule into fewer
  rounds: 25                # each ends with a checkpoint
  samples: 2                # K, the draws in a step
  estimator: vimco          # vimco, rws or none
  surrogate: true           # add the one-draw bound, with LAX's learned baseline
  annealing_steps: 400000   # the likelihood's power rises evenly to 1
  first_heat: 0.001
  learning_rate: 0.0001
  most_learning_rate: 0.001 # what a shrunken schedule may raise it to
  decay: 0.75
  decay_steps: 200000
  clip: 1000                # the largest norm of a network's gradient
  ordering_interval: 200    # steps between the ordering network's, which end with annealing
