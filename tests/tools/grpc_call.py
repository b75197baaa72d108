"""Calls the Channel Manager with grpcio, a client that insists on ALPN."""

import json
import sys
from pathlib import Path

import grpc

asked = json.load(sys.stdin)
files = {name: Path(path).read_bytes() for name, path in asked["tls"].items()}
channel = grpc.secure_channel(
    asked["address"],
    grpc.ssl_channel_credentials(**files),
    [("grpc.enable_http_proxy", 0)],
)
try:
    answer = channel.unary_unary(asked["method"])(bytes(asked["request"]), timeout=30)
    print(json.dumps({"status": "OK", "answer": list(answer)}))
except grpc.RpcError as error:
    print(json.dumps({"status": error.code().name}))
