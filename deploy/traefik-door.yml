# Lets only a room's members reach a service. Name it in `--providers.file.filename`, and change:
#   the room        ch_00000000000000000000000000000000
#   the audience    my-service
#   Anteroom        127.0.0.1:8402
#   the service     127.0.0.1:9000, which must be reachable only from here
# A public entry point needs TLS, since a pass is a bearer token.

http:
  routers:
    guarded:
      rule: PathPrefix(`/`)
      middlewares: [discard-claimed-wallet, door, discard-pass]
      service: guarded

  middlewares:
    discard-claimed-wallet:
      headers:
        # CGI, WSGI and PHP read some or all of these spellings as one header.
        customRequestHeaders:
          X-Agent-Wallet: ""
          X_Agent_Wallet: ""
          X-Agent_Wallet: ""
          X_Agent-Wallet: ""
          X.Agent.Wallet: ""
          X.Agent-Wallet: ""
          X.Agent_Wallet: ""
          X-Agent.Wallet: ""
          X_Agent.Wallet: ""
    door:
      forwardAuth:
        address: http://127.0.0.1:8402/api/skyeskiff/door?channelId=ch_00000000000000000000000000000000&audience=my-service
        authRequestHeaders: [Authorization]
        authResponseHeaders: [X-Agent-Wallet]
    discard-pass:
      headers:
        customRequestHeaders:
          Authorization: ""

  services:
    guarded:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
