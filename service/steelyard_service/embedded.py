"""The service behind `steelyard.start_embedded_service`: `python -m steelyard_service.embedded`.

It listens on free loopback ports, writes its address and token as one line of JSON, and stops when
its standard input closes.
"""

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path

from steelyard.errors import Error
from steelyard_service.runtime import lifecycle
from steelyard_store.runtime.launch import wait_for_parent_exit


def run_embedded_service(data_directory: Path | None) -> None:
    """Serve until the parent process exits. Without `data_directory`, the data is temporary."""
    with lifecycle.exit_on_interrupt(), ExitStack() as exit_stack:
        if data_directory is None:
            data_directory = exit_stack.enter_context(lifecycle.create_temporary_data_directory())
        server = exit_stack.enter_context(lifecycle.run_local_service(data_directory))
        fields = {"address": server.address, "http_url": server.http_url}
        print(json.dumps(fields | {"token": server.owner_token}), flush=True)
        wait_for_parent_exit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="The data directory.")
    try:
        run_embedded_service(parser.parse_args().data)
    except Error as error:
        sys.exit(str(error))
