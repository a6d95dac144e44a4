description: A tag for every token. It takes CoNLL-U, or a token and its tag a line with a blank line after each sentence.
estimator: Tagger
search:
  cell: [lstm, peephole, multiplicative]
  units: [64, 128, 192]
  layers: [1, 2]
  dropout: {min: 0.2, max: 0.6}
  word_dropout: {min: 0.05, max: 0.5}
  learning_rate: {min: 0.002, max: 0.02, log: true}
  batch_size: [16, 32, 64]
