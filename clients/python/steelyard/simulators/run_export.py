"""Exporting leased runs to a CSV file, for simulators without network access."""

from pathlib import Path

from steelyard.csv_writer import write_csv
from steelyard.decoding import MessageDecoder
from steelyard.errors import FailedPreconditionError, convert_file_errors
from steelyard.formatting import rows_to_columns
from steelyard.names import get_reserved_header
from steelyard.run_files import RunColumn
from steelyard.simulators.lease_batches import lease_batch
from steelyard.simulators.leases import LeaseClient
from steelyard.v1.evaluation_pb2 import Lease

SECONDS_PER_DAY = 24 * 3600


def export_runs(
    client: LeaseClient, decoder: MessageDecoder, path: Path, run_count: int, lease_days: float
) -> int:
    """Lease up to `run_count` runs, write them to a new file, and return how many there are.

    On any error, the file is deleted and the leases are released.
    """
    with convert_file_errors("create", path):
        # Exclusive creation: an earlier export may hold the only copy of its results.
        file = path.open("x", encoding="utf-8", newline="")
    try:
        with lease_batch(client, run_count, lease_days * SECONDS_PER_DAY) as leases, file:
            if not leases:
                raise FailedPreconditionError("No run is left to export. Raise the budget.")
            write_csv(file, _build_rows(leases, decoder))
    except BaseException:
        file.close()
        path.unlink()
        raise
    return len(leases)


def _build_rows(leases: list[Lease], decoder: MessageDecoder) -> list[dict[str, object]]:
    """Return a row per lease. The cells of its inactive variables and its results are empty."""
    inputs = rows_to_columns([decoder.decode_rows(lease.inputs)[0] for lease in leases])
    user_names = [*inputs, *leases[0].outputs]
    id_header = get_reserved_header(RunColumn.EVALUATION, user_names)
    result_headers = [*leases[0].outputs, get_reserved_header(RunColumn.FAILURE, user_names)]
    return [
        {
            id_header: lease.evaluation_id,
            **{name: values[index] for name, values in inputs.items()},
            **dict.fromkeys(result_headers, ""),
        }
        for index, lease in enumerate(leases)
    ]
