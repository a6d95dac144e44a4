description: The next character or word of plain text. The example is 4,000 IMDB reviews (Maas et al., 2011).
estimator: LanguageModel
example:
  source: some_reviews
search:
  cell: [lstm, peephole, multiplicative]
  units: [128, 256, 512]
  layers: [1, 2]
  dropout: {min: 0.0, max: 0.5}
  learning_rate: {min: 0.002, max: 0.02, log: true}
  batch_size: [16, 32, 64]
