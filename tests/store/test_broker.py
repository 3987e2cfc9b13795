import subprocess

import pytest

from raid_store import broker
from raid_store.settings import Settings
from tests.support.stack import (
    Redis,
    find_free_port,
)


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory, postgres):
    """Yield the port of a Redis with a self-signed certificate for localhost, and that file."""
    directory, port = tmp_path_factory.mktemp("tls"), find_free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    command += " -addext subjectAltName=DNS:localhost"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    options = f"--tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with Redis(directory, *options.split()):
        yield port, directory / "cert"


def count_messages(url):
    settings = Settings(broker_url=url, database_url="postgresql:///unused")
    with broker.connect_publisher(broker.create_celery_app(settings)) as connection:
        return broker.count_messages(connection)


def test_rediss_verifies_the_certificate_and_the_host_name(tls_redis):
    port, certificate = tls_redis
    with pytest.raises(Exception, match=r"self.signed certificate"):
        count_messages(f"rediss://localhost:{port}/0")
    with pytest.raises(Exception, match="mismatch"):
        count_messages(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
    assert count_messages(f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}") == 0
    assert count_messages(f"rediss://localhost:{port}/0?ssl_cert_reqs=none") == 0
