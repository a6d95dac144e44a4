description: Forecast one series or thousands, with prediction intervals. The example is 366 monthly tourism series (Athanasopoulos et al., 2011).
estimator: Forecaster
example:
  source: tourism_monthly
  series: series
  time: month
  target: visits
  horizon: 24
  season: 12
search:
  epochs: [2, 5, 10, 20]
  dropout: {min: 0.0, max: 0.3}
  learning_rate: {min: 0.0002, max: 0.005, log: true}
  lookback: {times: [0.25, 0.5, 1]}
