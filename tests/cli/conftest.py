import pytest

from rl4co_like.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def train(command):
    tiny = "env.generator_params.num_loc=8 model.batch_size=4 model.train_data_size=8 model.val_data_size=4"
    return lambda line: command(f"train {tiny} trainer.log_every_n_steps=1 {line}")
