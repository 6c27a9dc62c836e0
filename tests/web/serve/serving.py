"""Servers to test on, and MONAI Label's own client logged in to them."""

import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn

from raterseg.web.serve.routes import make_app
from raterseg.web.serve.service import Service

SECRET = "open:sesame"
client_module = pytest.importorskip(
    "monailabel.client.client",
    reason="MONAI Label's client cannot be imported. Before Python 3.13: pip install --no-deps monailabel==0.8.5",
    exc_type=ImportError,
)
Refused = client_module.MONAILabelClientException


@contextmanager
def serving(model, data=None, folder=None):
    """Gives the address."""
    service = Service(model, data, folder)
    server = uvicorn.Server(uvicorn.Config(make_app(service, SECRET), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener, service.running():
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def logged_in(address, downloads, name="ann", client_id=None):
    client = client_module.MONAILabelClient(address, str(downloads), client_id)
    client.update_auth(client.auth_token(name, SECRET))
    return client


@contextmanager
def refused(status, words=""):
    with pytest.raises(Refused) as caught:
        yield
    assert f"Status: {status}" in caught.value.msg
    assert words in caught.value.msg
