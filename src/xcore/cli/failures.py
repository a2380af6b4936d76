"""Plain words for a machine that has run out of disk or memory."""

import errno
import re

_AGAIN = "Earlier results and finished work are kept: run the same command again to go on."
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# NumPy and astropy report a failed write with no error number.
_FULL_WORDS = r"requested and \d+ written|Not enough space|No space left|File too large|quota exc"


def out_of_memory(error: BaseException) -> bool:
    """Whether an allocation, a file's mapping or a thread's stack did not fit."""
    return (
        isinstance(error, MemoryError)
        or any(getattr(each, "errno", None) == errno.ENOMEM for each in (error, error.__cause__))
        or (isinstance(error, RuntimeError) and "can't start new thread" in str(error))
    )


def explained(error: BaseException) -> str:
    """An error's message, with the remedy if the machine is at fault."""
    if out_of_memory(error):
        detail = f" ({error})" if str(error) else ""
        return f"out of memory{detail}. Lower --jobs, or give the run more memory. {_AGAIN}"
    if isinstance(error, OSError) and (error.errno in _FULL or re.search(_FULL_WORDS, str(error))):
        return f"no space is left on the disk, or a quota is reached. Free some. {_AGAIN}"
    return str(error) or repr(error)
