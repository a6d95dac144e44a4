description: >-
  The next frames of a clip, from folders of images or NumPy arrays.
  The example is generated: handwritten digits that move and bounce.
estimator: FramePredictor
example:
  source: moving_digits
search:
  cell: [peephole, lstm]
  units: [32, 48, 64, 96]
  layers: [1, 2, 3]
  patch: [2, 4, 8]
  dropout: {min: 0.0, max: 0.3}
  learning_rate: {min: 0.001, max: 0.015, log: true}
