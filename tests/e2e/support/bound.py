"""Bound tokens as doc/security.md describes them, made without the product."""

import json

from cryptography.hazmat.primitives import serialization

from .tokens import ABSENT, Key, encode, now, number

BOUND_CLIENT = "ssh"
HERE = "ssh://here.example.com"
BOUND = {"clientId": ABSENT, "boundClientId": BOUND_CLIENT, "boundTo": [HERE]}  # changes for an issuer's source()


def point_of(key):
    return key.public.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)


def bind(key, token, sign_in="", audience=HERE):
    signed = f"{token}~{sign_in}~{encode(audience)}"
    return f"{signed}~{encode(key.signature(signed.encode()))}"


class SignIn:
    """A sign-in at an Issuer, `age` seconds ago. `first` is the token with the nonce, and `renewed` one without."""

    def __init__(self, issuer, age=0, laptop="laptop", **claims):
        self.issuer, self.key, self.time = issuer, Key("ES256", laptop), now(-age)
        self.claims = {"aud": BOUND_CLIENT, **claims}
        self.nonce = f"pamkey.{encode(point_of(self.key))}.{self.time}"
        self.first, self.renewed = self.first_with(), self.renewed_with()

    def first_with(self, **changes):
        return self.issuer.token(**{**self.claims, "nonce": self.nonce, "iat": self.time, "exp": self.time + 600,
                                    **changes})

    def renewed_with(self, **changes):
        return self.issuer.token(**{**self.claims, **changes})

    def fresh(self, audience=HERE, **changes):
        """What a client sends before the first renewal."""
        return bind(self.key, self.first_with(**changes), "", audience)

    def later(self, audience=HERE, token=None, first=None):
        """What it sends after a renewal that has dropped the nonce."""
        return bind(self.key, token or self.renewed, first or self.first, audience)

    def client_files(self, hosts, renewed=False):
        """What `login` would have left in a home directory: the content of each file, by its path."""
        profile = {"name": "work", "hosts": hosts, "issuerUrl": self.issuer.url, "boundClientId": BOUND_CLIENT}
        kept = {"issuerUrl": self.issuer.url, "clientId": BOUND_CLIENT, "signIn": self.first, "signedInAt": self.time,
                "receivedAt": now() if renewed else self.time,
                "idToken": self.renewed if renewed else self.first,
                "key": encode(number(self.key.private.private_numbers().private_value, 32))}
        return {".config/pam-k8s-oidc/client.yaml": json.dumps({"version": 1, "profiles": [profile]}),
                ".local/state/pam-k8s-oidc/work.json": json.dumps(kept)}
