description: Positive or negative? The example is 25,000 IMDB reviews (Maas et al., 2011).
estimator: TextClassifier
example:
  source: movie_reviews
  text: text
  label: label
search:
  cell: [lstm, peephole, multiplicative]
  units: [32, 64, 128]
  layers: [1, 2]
  dropout: {min: 0.1, max: 0.6}
  learning_rate: {min: 0.002, max: 0.02, log: true}
  batch_size: [16, 32, 64]
  vocabulary_size: [5000, 10000, 30000]
