import warnings

import pytest

from pbgd_lit import read_table


@pytest.fixture
def read(tmp_path):
    """Read some content as a file, keeping the warnings in `read.notes`."""

    def read(content, *target, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True, action="always") as notes:
            result = read_table(path, *target, **options)
        read.notes = " ".join(str(note.message) for note in notes)
        return result

    return read
