"""Plots and the HTML report, from plain data that the tasks hand over.

`lstm_toolkit.report.pages.write_report(estimator, folder)` writes a run's pages.
"""
