import pytest

from lstm_toolkit.runs import migrations
from lstm_toolkit.runs.folder import FORMAT


def test_every_previous_format_has_migration_steps():
    assert sorted(migrations.MIGRATIONS) == list(range(1, FORMAT))


@pytest.mark.parametrize(("stored_format", "expected"), [(1, ["a", "b", "c"]), (2, ["c"]), (3, [])])
def test_steps_run_in_order_from_stored_format(stored_format, expected, monkeypatch):
    def create_step(name):
        return lambda run: run.state["steps"].append(name)

    steps = {2: (create_step("c"),), 1: (create_step("a"), create_step("b"))}
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    run = migrations.StoredRun({}, {"steps": []})
    migrations.migrate_run(run, stored_format)
    assert run.state["steps"] == expected
