from lstm_toolkit.cli.main import main


def trained_run(task, data, settings):
    """Runs `train`, and returns the run, which lies beside the data."""
    run = data.with_name("run")
    assert not main(["train", task, f"--data={data}", f"--out={run}", "verbose=0", *settings.split()])
    return run
