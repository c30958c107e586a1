import socket


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def key_for(server, name, *roles, **more):
    return server.http.post("/keys", json={"name": name, "roles": roles, **more}).json()["key"]


def new_key(server, name, *roles, **more):
    return bearer(key_for(server, name, *roles, **more))


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)
