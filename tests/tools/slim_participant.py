"""A stock participant from slim-bindings. It waits to be invited, and echoes one message."""

import json
import os
import sys
from datetime import timedelta

import slim_bindings as slim

PATIENCE = timedelta(seconds=60)
asked = json.load(sys.stdin)
# The library logs to stdout.
answer = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def key(form, text):
    data = slim.JwtKeyData.DATA(text)
    return slim.JwtKeyConfig(algorithm=slim.JwtAlgorithm.ED_DSA, format=form, key=data)


own = slim.JwtKeyType.ENCODING(
    key(slim.JwtKeyFormat.PEM, asked["auth"]["private_key"]["data"])
)
trusted = slim.JwtKeyType.DECODING(
    key(slim.JwtKeyFormat.JWKS, asked["auth"]["trusted_keys"]["data"])
)
common = {"audience": None, "duration": timedelta(hours=1)}
provider = slim.ClientJwtAuth(
    key=own, issuer=asked["did"], subject=asked["did"], **common
)
verifier = slim.JwtAuth(key=trusted, issuer=None, subject=None, **common)

service = slim.Service("participant")
connection = service.connect(slim.new_insecure_client_config(asked["node"]))
app = service.create_app(
    slim.Name.from_string(asked["name"]),
    slim.IdentityProviderConfig.JWT(provider),
    slim.IdentityVerifierConfig.JWT(verifier),
)
app.subscribe(app.name(), connection)
session = app.listen_for_session(PATIENCE)
heard = session.get_message(PATIENCE).payload
session.publish_and_wait(b"echo: " + heard, None, None)
try:
    ending = session.get_message(PATIENCE).payload.decode()
except slim.SlimError as error:
    ending = str(error)
print(json.dumps({"heard": heard.decode(), "ending": ending}), file=answer, flush=True)
