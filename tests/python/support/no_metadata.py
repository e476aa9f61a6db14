"""Variables that keep lakedex and every peer away from the clouds' metadata services."""

import atexit
import socket

# Bound and never listening, so a client that ignores the switches is refused on loopback.
CLOSED = socket.socket()
atexit.register(CLOSED.close)
CLOSED.bind(("127.0.0.1", 0))
ADDRESS = f"127.0.0.1:{CLOSED.getsockname()[1]}"

VARIABLES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{ADDRESS}",
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": ADDRESS,
    "GCE_METADATA_IP": ADDRESS,
    "GCE_METADATA_ROOT": ADDRESS,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{ADDRESS}",
}


def is_cloud_setting(name):
    """Whether a variable could lead to a developer's own account or to a metadata service."""
    prefixes = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUDSDK_", "IDENTITY_", "MSI_")
    return name.startswith(prefixes) or name == "STORAGE_EMULATOR_HOST"
