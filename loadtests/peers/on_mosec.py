"""The peer on mosec: a single-threaded worker for each core, and Redis for deferred cases alone."""

import json
import os

import mosec
import msgspec

SETTINGS = json.loads(os.environ["PEER_SETTINGS"])


class Worker(mosec.Worker):
    def __init__(self):
        # Here, so that the parent process starts sooner and stays small.
        import redis

        from loadtests.peers.classifier import Classifier

        super().__init__()
        self.classifier = Classifier(SETTINGS)
        self.redis = redis.Redis.from_url(SETTINGS["redis_url"], protocol=2)

    def deserialize(self, data):
        return data

    def serialize(self, data):
        return data

    def forward(self, data):
        files = data if isinstance(data, list) else [data]
        replies, writes = [], self.redis.pipeline(transaction=False)
        for file, case in zip(files, self.classifier.decide(files), strict=True):
            replies.append(msgspec.json.encode(case))
            if case["decision"] == "review":
                writes.xadd("reviews", {"case": replies[-1], "image": file})
        writes.execute()
        return replies if isinstance(data, list) else replies[0]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Worker,
        num=SETTINGS["workers"],
        max_batch_size=SETTINGS["batch"],
        max_wait_time=1,
        route="/predict",
    )
    server.run()
