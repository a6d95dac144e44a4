description: One text from another. The example is spelling to pronunciation, from the CMU Pronouncing Dictionary.
estimator: Translator
example:
  source: pronunciations
search:
  cell: [lstm, peephole, multiplicative]
  attention: [luong, bahdanau]
  units: [128, 192, 256]
  layers: [1, 2]
  dropout: {min: 0.05, max: 0.5}
  learning_rate: {min: 0.002, max: 0.012, log: true}
  batch_size: [32, 64, 128]
  vocabulary_size: [500, 2000, 8000]
