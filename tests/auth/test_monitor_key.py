import subprocess
import sys

from tests.support import ROOT


def test_the_compose_job_replaces_a_monitor_key_whose_file_was_lost(server, tmp_path):
    for file in (tmp_path / "first", tmp_path / "second"):
        job = [sys.executable, ROOT / "deploy/compose/monitor_key.py", server.url, file]
        subprocess.run(job, env=server.environment, check=True)
        holder = server.http.get("/me", headers={"Authorization": f"Bearer {file.read_text()}"})
        assert holder.json()["roles"] == ["monitor"]
