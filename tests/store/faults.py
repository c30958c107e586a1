import signal
from contextlib import contextmanager


@contextmanager
def between(begin, end):
    begin()
    try:
        yield
    finally:
        end()


def stopped(server):
    send = server.process.send_signal
    return between(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))
