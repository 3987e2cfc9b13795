"""The Celery application. A message has no payload: it makes a worker poll the database."""

from celery import Celery
from kombu import Connection

from raid_store.settings import Settings

QUEUE_NAME = "raid"
TASK_NAME = "raid.work"


def create_celery_app(settings: Settings) -> Celery:
    app = Celery("raid", set_as_current=False)
    url = settings.broker_url or "memory://localhost"
    app.conf.update(
        # Not `broker_url`, which the environment variable CELERY_BROKER_URL would override.
        broker_read_url=url,
        broker_write_url=url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=QUEUE_NAME,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_enable_prefetch_count_reduction=False,
    )
    if settings.broker_url:
        app.conf.update(
            # No prefetch, so that messages go to idle workers.
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            broker_transport_options={
                # An acknowledgement that fails to reach Redis would fill the worker's prefetch
                # window permanently. Messages are never redelivered, so none is acknowledged.
                "ack_emulation": False,
                "socket_timeout": 10,
                "socket_connect_timeout": 5,
            },
        )
    else:
        app.conf.update(
            # This transport acknowledges only between messages, and a full window stalls it 2 s.
            worker_prefetch_multiplier=64,
            broker_transport_options={"polling_interval": 0.025},
        )
    return app


def connect_publisher(app: Celery) -> Connection:
    """Return a connection that times out after 2 s and is not retried."""
    transport_options = {"max_retries": 0, "socket_timeout": 2, "socket_connect_timeout": 2}
    return app.connection_for_write(transport_options=transport_options)


def count_messages(connection: Connection) -> int:
    """Return the number of messages that no worker has consumed."""
    return connection.default_channel.queue_declare(QUEUE_NAME).message_count


def publish_wakeup(app: Celery, connection: Connection) -> None:
    app.send_task(TASK_NAME, connection=connection, ignore_result=True)
