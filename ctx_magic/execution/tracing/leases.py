"""Copy-on-write for many or large files, through Linux's file leases.

While this script holds a lease on a file, the kernel makes whoever opens that file for writing
wait, compiled code included, until the script has copied it. A file that is removed or replaced
stays readable through the open descriptor. It is a process of its own because the writer may hold
Python's lock, and it imports only the standard library so that it starts in milliseconds.

It reads one line of JSON, pairs of a file and the place for its copy, and answers with the files
that it could not lease. It ends when its input is closed.
"""

from __future__ import annotations

import json
import os
import select
import signal
import sys
from contextlib import suppress


def main() -> None:
    if sys.platform != "linux":
        return
    import fcntl
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    alarm, bell = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(bell)
    signal.signal(signal.SIGIO, lambda *_: None)
    spare = [os.dup(0) for _ in range(4)]  # so that a copy can be made when all others are taken
    held, refused = {}, []
    for path, copy in json.loads(sys.stdin.readline()):
        descriptor = -1
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            held[descriptor] = (path, copy)
        except OSError:
            refused.append(path)
            if descriptor >= 0:
                os.close(descriptor)
    for descriptor in spare:
        os.close(descriptor)
    print(json.dumps(refused), flush=True)
    while sys.stdin not in select.select([sys.stdin, alarm], [], [])[0]:
        os.read(alarm, 1 << 16)
        for descriptor in [d for d in held if fcntl.fcntl(d, fcntl.F_GETLEASE) != fcntl.F_RDLCK]:
            _copy(descriptor, *held.pop(descriptor))
            os.close(descriptor)
    for descriptor, (path, copy) in held.items():
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                continue
        _copy(descriptor, path, copy)


def _copy(descriptor: int, path: str, copy: str) -> None:
    """Make the same two files as `Backups.keep`."""
    if os.path.exists(f"{copy}.json"):
        return
    status = os.fstat(descriptor)
    with open(copy, "wb") as file:
        while os.sendfile(file.fileno(), descriptor, None, 1 << 30):
            pass
    os.chmod(copy, status.st_mode)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    with open(f"{copy}.json", "w") as entry:
        found = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        json.dump({"path": path, "signature": found}, entry)


if __name__ == "__main__":
    main()
