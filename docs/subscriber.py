"""Print each container's CPU time and memory. Needs the msgpack package and NATS_URL."""
import json
import os
import socket
from urllib.parse import unquote, urlsplit

import msgpack


def main() -> None:
    url = urlsplit(os.environ["NATS_URL"])
    login: dict[str, str | bool] = {"verbose": False, "auth_token": unquote(url.username or "")}
    with socket.create_connection((url.hostname, url.port or 4222)) as server:
        server.sendall(f"CONNECT {json.dumps(login)}\r\n".encode())
        server.sendall(b"SUB usage.v1.node.*.container.* 1\r\n")
        stream = server.makefile("rb")
        for line in stream:
            if line.startswith(b"PING"):
                server.sendall(b"PONG\r\n")
            elif line.startswith(b"-ERR"):
                raise SystemExit(line.decode().strip())
            elif line.startswith(b"MSG"):
                sample = msgpack.unpackb(stream.read(int(line.split()[-1])))
                # A field that is absent is unknown, not zero. JSON keeps names from acting on the terminal.
                keys = ("node", "name", "cpu_usage_us", "mem_working_set_bytes")
                print(json.dumps({key: sample.get(key) for key in keys}), flush=True)


if __name__ == "__main__":
    main()
