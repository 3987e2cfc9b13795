"""Serve from the installed package, analyse the given table, and download each output."""

import json
import subprocess
import sys
from pathlib import Path

import httpx

import raid_engine

assert Path(raid_engine.__file__).is_relative_to(sys.prefix), "not the installed package"
raid, table = Path(sys.executable).with_name("raid"), Path(sys.argv[1])

with subprocess.Popen([raid, "serve", "--port", "0"], stderr=subprocess.PIPE) as server:
    try:
        events = (json.loads(line) for line in server.stderr)
        url = next(event["url"] for event in events if event["event"] == "serving")
        http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        dataset = http.post("/v1/datasets", files={"file": table.open("rb")}).raise_for_status()
        request = {"dataset_id": dataset.json()["id"], "spec": {"response": "response"}}
        run = http.post("/v1/runs", json=request).raise_for_status().headers["location"]
        for _ in range(10):
            http.get(run, params={"wait": 60})
        result = http.get(f"{run}/result").raise_for_status().json()
        assert result["interactions"][0]["verdict"] == "interaction", result["summary"]
        for path in f"{run}/report", f"{run}/draws", f"{run}/interactions.csv", "/docs":
            http.get(path).raise_for_status()
    finally:
        server.terminate()

command = [raid, "analyze", table, "--response", "response", "--json"]
local = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
assert local["interactions"] == result["interactions"], "`raid analyze` and the service disagree"
print(result["summary"])
