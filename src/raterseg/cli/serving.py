"""What the commands that start a server share."""

from pathlib import Path
from typing import Annotated

from raterseg.cli.arguments import Rare
from raterseg.core.errors import RatersegError

Host = Annotated[str, Rare(help="Where to listen. Any other than loopback needs a certificate.")]
Certificate = Annotated[Path | None, Rare(metavar="FILE", help="A TLS certificate, as PEM.")]
Key = Annotated[Path | None, Rare(metavar="FILE", help="Its private key, if that has its own file.")]
BehindProxy = Annotated[bool, Rare("--behind-proxy", help="A proxy in front has the certificate.")]
Browser = Annotated[bool, Rare(help="Open the page, if this is a terminal.")]


def checked_host(host: str, certificate: Path | None, key: Path | None, behind_proxy: bool) -> str:
    """The host that requests will name. Behind a proxy it may be any, which is blank."""
    from raterseg.web.guard import is_loopback

    if not (is_loopback(host) or certificate or behind_proxy):
        raise RatersegError(
            f"On {host}, images and secrets would cross the network unencrypted. Give --certificate and --key, "
            "or --behind-proxy if a proxy has a certificate, or drop --host and use an SSH tunnel."
        )
    if key and not certificate:
        raise RatersegError("--key is the key of a certificate. Give --certificate too.")
    return "" if behind_proxy else host
