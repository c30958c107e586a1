"""Keeps a working key with the role `monitor` in a file: monitor_key.py URL FILE"""

import os
import sys
from pathlib import Path

import httpx

NAME = "prometheus"


def main(url, file):
    def bearer(key):
        return {"Authorization": f"Bearer {key.strip()}"}

    admin = bearer(os.environ["TRIAGATE_ADMIN_KEY"])
    with httpx.Client(base_url=url, trust_env=False) as http:
        kept = file.read_text() if file.exists() else ""
        if kept and http.get("/me", headers=bearer(kept)).is_success:
            return
        made = http.post("/keys", headers=admin, json={"name": NAME, "roles": ["monitor"]})
        if made.status_code == 409:  # its file was lost, and a name is never given out twice
            http.put(f"/keys/{NAME}", headers=admin, json={"roles": ["monitor"]}).raise_for_status()
            made = http.post(f"/keys/{NAME}/rotate", headers=admin)
        os.umask(0o027)
        file.write_text(made.raise_for_status().json()["key"])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
