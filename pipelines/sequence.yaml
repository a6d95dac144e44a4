description: >-
  A label for each sequence of numbers, from a long table, a wide table, a recording or a .ts file.
  The example is scikit-learn's digits, read row by row.
estimator: SequenceClassifier
example:
  source: digits
  id: image
  time: step
  label: digit
search:
  cell: [lstm, peephole]
  units: [32, 64, 128]
  layers: [1, 2]
  dropout: {min: 0.0, max: 0.5}
  learning_rate: {min: 0.001, max: 0.02, log: true}
  batch_size: [16, 32, 64]
  augment: [true, false]
