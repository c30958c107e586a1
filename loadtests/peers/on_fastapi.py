"""The peer on plain FastAPI: a process for each core, with the model in the request's handler."""

import json
import multiprocessing
import os
import socket
import sys

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from redis.asyncio import Redis

from loadtests.peers.classifier import Classifier

SETTINGS = json.loads(os.environ["PEER_SETTINGS"])


def serve(port):
    app, classifier = FastAPI(), Classifier(SETTINGS)
    redis = Redis.from_url(SETTINGS["redis_url"], protocol=2)

    @app.post("/predict")
    async def predict(request: Request):
        file = await request.body()
        (case,) = classifier.decide([file])
        reply = msgspec.json.encode(case)
        if case["decision"] == "review":
            await redis.xadd("reviews", {"case": reply, "image": file})
        return Response(reply, media_type="application/json")

    # On uvicorn's one shared socket, a single worker can end up with every connection.
    listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error")).run([listener])


if __name__ == "__main__":
    port = int(sys.argv[sys.argv.index("--port") + 1])
    for _ in range(SETTINGS["workers"]):
        multiprocessing.Process(target=serve, args=[port]).start()
