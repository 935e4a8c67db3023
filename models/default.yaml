# The default preset. A file given to --preset needs only the keys that it changes.
# No setting here changes which posterior is sampled, only how soon.

model:
  embeddings: true      # false gives each taxon an arbitrary vector
  embedding_width: 32   # the principal axes of the embeddings that the networks read
  ordering: network     # the order of insertion: network, farthest or input
  ordering_width: 16
  attention: true       # among the taxa unmasked so far
  attention_heads: 4
  schedule: cosine      # how many taxa each step inserts: cosine, linear or sequential (one)
  steps: 16
  builder_width: 32
  parsimony: true       # logits start from the Fitch steps that each insertion adds
  biases: true          # a learned bias for each taxon and clade
  dual_pass: true       # node features for the branch head
  dgcnn: true           # the branch head's edge convolutions
  branch_width: 16

training:               # counts are for one round of one component of the proposal
  replicates: 2         # components that start independently, and groups of chains that must agree
  walkers: 64           # Markov chains, and fewer on large data
  effort: 448           # their work in the first round, in sweeps; later rounds are longer
  sweeps: 1             # of local moves, between a chain's resampling steps
  scouts: 16            # chains whose copies search further away
  builder_steps: 30     # Adam steps
  branch_steps: 20
  learning_rate: 0.01
  ordering_rounds: 2    # the order is learned in the first rounds, and then fixed
  patience: 30          # a fit may be called stalled after twice this many rounds

density:                # for fit --trees
  builders: 8           # in the mixture, each with its own order of insertion
  builder_steps: 200    # Adam steps
  recall_steps: 400
  recall_width: 16
