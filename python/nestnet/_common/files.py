"""Writes a file in one step, so that no reader finds half of one."""

import os
import shutil
import uuid
from pathlib import Path

from nestnet._common.types import FilePath


def write_whole(file: FilePath, content: bytes | memoryview) -> None:
    target = Path(file).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as stream:
            if target.is_file():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(file)) from None
    finally:
        draft.unlink(missing_ok=True)
