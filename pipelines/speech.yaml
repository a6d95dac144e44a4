description: >-
  A label for each clip of sound, from a folder per class or a table of paths and labels.
  The example is five synthesised words.
estimator: AudioClassifier
example:
  source: vowel_words
search:
  cell: [lstm, peephole]
  units: [32, 64, 128]
  layers: [1, 2]
  dropout: {min: 0.0, max: 0.5}
  learning_rate: {min: 0.001, max: 0.02, log: true}
  batch_size: [16, 32, 64]
  augment: [true, false]
