description: >-
  A number for each sequence of numbers, from the same files as `sequence`.
  The example is the damping of simulated springs.
estimator: SequenceRegressor
example:
  source: springs
  id: spring
  time: step
  target: damping
search:
  cell: [lstm, peephole]
  units: [32, 64, 128]
  layers: [1, 2]
  dropout: {min: 0.0, max: 0.5}
  learning_rate: {min: 0.001, max: 0.02, log: true}
  batch_size: [16, 32, 64]
  augment: [true, false]
