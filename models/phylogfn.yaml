# PhyloGFN. docs/method.md says what was chosen where its description is silent.
# It takes the place of the `model` section, and needs no embeddings.

joining:
  width: 64
  layers: 2
  attention_heads: 4
  patterns: 512             # the most site patterns that the network sees
  lengths: mixture          # mixture, of log-normals, or bins
  components: 5
  bins: 50                  # the last has no end
  bin_width: 0.004

balance:
  steps: 100000             # --max-time fits the whole schedule into fewer
  rounds: 25                # each ends with a checkpoint
  samples: 24               # new trajectories in a step
  replayed: 8               # and those of the best trees seen
  buffer: 256
  epsilon: 0.1              # the share of joins made at random, which falls to 0 with annealing
  annealing_steps: 40000    # the likelihood's power rises to 1 by a constant factor
  first_heat: 0.02
  learning_rate: 0.0001
  most_learning_rate: 0.002 # what a shrunken schedule may raise it to
  decay: 0.75
  decay_steps: 40000
  clip: 10                  # the largest norm of a gradient
