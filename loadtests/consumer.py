"""A reader as a program: claims and settles cases until it is killed.

python consumer.py KEY LABEL PORT...
"""

import json
import random
import sys
from http.client import HTTPConnection

key, label, *ports = sys.argv[1:]
replicas = [HTTPConnection("127.0.0.1", int(port), timeout=120) for port in ports]


def post(path, body=None):
    replica = random.choice(replicas)
    replica.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key}"})
    reply = replica.getresponse()
    return reply.status, json.loads(reply.read() or "null")


while True:
    status, claim = post("/reviews/claim?wait=1")
    if status == 200 and label == "stall":
        print("holding", claim["case_id"], flush=True)
        sys.stdin.read()
    elif status == 200:
        body = {"lease": claim["lease"], "label": label}
        print(post(f"/reviews/{claim['case_id']}/verdict", body)[0], claim["case_id"], flush=True)
