"""An OIDC issuer whose keys and tokens a test chooses."""

import json

from .tokens import ABSENT, Key, merged, now

DISCOVERY = "/.well-known/openid-configuration"
JWKS = "/keys"
CLIENT_ID = "bastion"


class Issuer:
    """Serves discovery and a key set on `server` (an https.Server), at `url`. Tokens are signed by `key`.

    `path` puts it below the server's root, so that one server can hold many.
    """

    def __init__(self, server, ca, path="", key=None):
        self.server, self.ca, self.url, self.key = server, ca, server.url + path, key or Key()
        self.jwks_url = self.url + JWKS
        self.discovery = {"issuer": self.url, "jwks_uri": self.jwks_url}
        self.publish(self.key)
        server.routes[path + DISCOVERY] = lambda request: self.discovery
        server.routes[path + JWKS] = lambda request: self.jwks

    def publish(self, *keys):
        """Replaces the key set `jwks`. Each is a Key, or a JWK as it should appear."""
        self.jwks = {"keys": [key.jwk() if isinstance(key, Key) else key for key in keys]}

    def fetches(self):
        """How many times the key set has been asked for."""
        return sum(self.server.url + path == self.jwks_url for path in self.server.paths())

    def source(self, **changes):
        """An entry for the config's `issuers`, named "corp". tokens.ABSENT removes a key."""
        return merged({"name": "corp", "issuerUrl": self.url, "clientId": CLIENT_ID, "caFile": self.ca.file}, changes)

    def offline_source(self, host, **changes):
        """Like source(), but with the keys now published in a `jwksFile` on this Host, so no request is made."""
        return self.source(**{"jwksFile": host.write("keys.json", json.dumps(self.jwks)), "caFile": ABSENT, **changes})

    def claims(self, **changes):
        """Valid claims for the subject "alice". tokens.ABSENT removes one."""
        start = now()
        return merged({"iss": self.url, "aud": CLIENT_ID, "sub": "alice", "iat": start, "exp": start + 600}, changes)

    def token(self, key=None, header=None, **changes):
        """claims(**changes), signed. `header` is as for Key.sign."""
        return (key or self.key).sign(self.claims(**changes), header)

    def token_with(self, members, **changes):
        """Like token(), with further members given as JSON text or bytes, which need not be valid."""
        members = members.encode() if isinstance(members, str) else members
        return self.key.sign(json.dumps(self.claims(**changes)).encode()[:-1] + b"," + members + b"}")

    def token_of_size(self, size, **changes):
        """A valid token of exactly `size` bytes, which must be 600 or more for an RSA key."""
        for header in ({}, {"x": ""}, {"x": "x"}):  # Base64 cannot have every length, so the header must give too.
            room = size - len(self.token(header=header, padding="", **changes))
            for length in range(max(room * 3 // 4 - 1, 0), room * 3 // 4 + 3):
                if len(token := self.token(header=header, padding="x" * length, **changes)) == size:
                    return token
        raise ValueError(f"no token is as short as {size} bytes")
