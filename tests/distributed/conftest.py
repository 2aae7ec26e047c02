import csv
import os
import signal
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def run_together():
    """Run Python command lines side by side on loopback, and return their outputs once all have succeeded."""

    def run(folder, *lines):
        variables = os.environ | {"OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
        variables |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        logs, processes = [folder / f"output{index}.txt" for index in range(len(lines))], []
        try:
            for line, log in zip(lines, logs, strict=True):
                with log.open("w") as stream:
                    options = {"stdout": stream, "stderr": stream, "start_new_session": True}
                    processes.append(
                        subprocess.Popen([sys.executable, *line], cwd=folder, env=variables, **options)
                    )
            statuses = [process.wait(600) for process in processes]
        finally:
            for process in processes:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
        outputs = [log.read_text() for log in logs]
        assert not any(statuses), "\n".join(
            output.partition("Traceback")[2][:5000] or output for output in outputs
        )
        return outputs

    return run


@pytest.fixture(scope="session")
def last():
    """The last value of a metric in a run's folder."""

    def last(folder, name):
        with (folder / "metrics.csv").open() as stream:
            return [float(row[name]) for row in csv.DictReader(stream) if row[name]][-1]

    return last
