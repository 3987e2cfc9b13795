"""The database's and the broker's URLs, as the libraries need them."""

import re
from urllib.parse import parse_qsl, urlencode

from sqlalchemy import URL, make_url

_MULTI_HOST_PATTERN = re.compile(r"(postgres[\w+]*://(?:[^/]*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")
_HOST_PATTERN = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def parse_database_url(text: str) -> URL:
    """Parse SQLAlchemy's syntax, or libpq's `HOST:PORT,HOST:PORT`, which SQLAlchemy lacks."""
    if match := _MULTI_HOST_PATTERN.fullmatch(text):
        addresses = [_split_address(address) for address in match[2].split(",")]
        hosts, ports = map(",".join, zip(*addresses, strict=True))
        url = make_url(match[1] + (match[3] or ""))
        # Without target_session_attrs, libpq accepts the first host even if it is a standby.
        options = {"target_session_attrs": "read-write", "host": hosts, "port": ports}
        url = url.set(query=options | dict(url.query))
    else:
        url = make_url(text)
    is_postgres = url.drivername.startswith("postgres")
    return url.set(drivername="postgresql+psycopg") if is_postgres else url


def _split_address(address: str) -> tuple[str, str]:
    match = _HOST_PATTERN.fullmatch(address)
    assert match is not None
    return match[1], match[2] or "5432"


def require_tls_verification(broker_url: str) -> str:
    """Verify a `rediss://` server's certificate and name, unless the URL's query says otherwise.

    kombu's default is CERT_NONE.
    """
    if not broker_url.startswith("rediss://"):
        return broker_url
    base, _, query = broker_url.partition("?")
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(query))
    is_verified = options["ssl_cert_reqs"] not in ("none", "CERT_NONE")
    return f"{base}?{urlencode({'ssl_check_hostname': str(is_verified)} | options)}"
