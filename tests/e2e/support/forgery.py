"""Tokens that no honest issuer makes. Each function takes an Issuer."""

import hashlib
import hmac
import string

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import utils

from .tokens import Key, decode, encode, number

BASE64URL = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"
P256_ORDER = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551


def signed_part(issuer, **header):
    return f"{encode(header)}.{encode(issuer.claims())}"


def unsigned(issuer, alg="none", signature=""):
    return f"{signed_part(issuer, alg=alg)}.{signature}"


def public_key_as_hmac_secret(issuer):
    signed = signed_part(issuer, alg="HS256", kid=issuer.key.kid)
    secret = issuer.key.public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return f"{signed}.{encode(hmac.digest(secret, signed.encode(), hashlib.sha256))}"


def other_payload(issuer, key=None, **changes):
    """A good signature, of other claims."""
    header, _, signature = issuer.token(key).split(".")
    return f"{header}.{encode(issuer.claims(sub='mallory', **changes))}.{signature}"


def with_signature(issuer, change, key=None):
    """A valid token whose signature's bytes have been through `change`."""
    signed, signature = issuer.token(key).rsplit(".", 1)
    return f"{signed}.{encode(change(decode(signature)))}"


def flip_last_bit(signature):
    return signature[:-1] + bytes([signature[-1] ^ 1])


def as_der(signature):
    return utils.encode_dss_signature(int.from_bytes(signature[:32], "big"), int.from_bytes(signature[32:], "big"))


def negate_s(signature):
    """The other valid ES256 signature of the same bytes."""
    return signature[:32] + number(P256_ORDER - int.from_bytes(signature[32:], "big"), 32)


def own_key_in_header(issuer):
    key = Key(name="stranger")
    return issuer.token(key, {"jwk": key.jwk()})


def stray_bits(issuer):
    """The unused bits of the signature's last character are set, so that it decodes to the same bytes."""
    token = issuer.token()
    return token[:-1] + BASE64URL[BASE64URL.index(token[-1]) | 1]
