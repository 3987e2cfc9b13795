"""The uvicorn server."""

import gc
import threading
from contextlib import AbstractContextManager
from socket import socket
from types import FrameType

import structlog
import uvicorn

from raid_api.app import create_app
from raid_api.middleware.authentication import is_loopback
from raid_api.protocol import TimeoutProtocol
from raid_store.database import Database
from raid_store.errors import NotReady
from raid_store.keys import has_keys
from raid_store.migration import check_schema
from raid_store.settings import Settings

log = structlog.get_logger()


def run_server(
    database: Database,
    settings: Settings,
    worker: AbstractContextManager[None] | None,
) -> None:
    """Serve until SIGTERM or SIGINT, either of which ends long polls immediately."""
    is_exposed = not is_loopback(settings.host)
    if is_exposed:
        check_schema(database)
        if not has_keys(database):
            detail = f"refusing to listen on {settings.host} without keys; run `raid keys create`"
            raise NotReady("no_keys", detail)

    stopping = threading.Event()

    class Protocol(TimeoutProtocol):
        timeout_seconds = settings.client_timeout_seconds

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket] | None = None) -> None:
            await super().startup(sockets)
            gc.freeze()  # otherwise each full collection scans the libraries and stalls requests
            host, port = self.servers[0].sockets[0].getsockname()[:2]
            log.info("serving", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            stopping.set()
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        create_app(database, settings, stopping, is_exposed, worker),
        host=settings.host,
        port=settings.port,
        lifespan="on",
        http=Protocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than the idle timeouts of clients and proxies, so that they close first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    Server(config).run()
