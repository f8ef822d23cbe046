"""Copy-on-write for the files that a repeated step could change, through Linux's file leases.

While this script holds a lease on a file, the kernel makes whoever opens that file for writing
wait, compiled code included, until the script has copied it. A file that is removed or replaced
stays readable through the open descriptor. It is a process of its own because the writer may hold
Python's lock, and it imports only the standard library so that it starts in milliseconds.

A file that an unrelated program writes, such as an instrument's log, is not copied. Putting it
back would discard that program's work.

The script reads one line of JSON, with pairs of a file and the path for its copy, and answers with
the files that it could not lease. After another line it answers with the files that unrelated
programs wrote, and ends.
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
    held, refused, busy = {}, [], set()
    for path, copy in json.loads(sys.stdin.readline()):
        descriptor = -1
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            held[descriptor] = (path, copy, os.fstat(descriptor))
        except OSError as error:
            refused.append(path)
            if isinstance(error, BlockingIOError):  # Some process has it open for writing.
                busy.add(path)
            if descriptor >= 0:
                os.close(descriptor)
    for descriptor in spare:
        os.close(descriptor)
    foreign = _open_as_output_elsewhere(busy) if busy else set()
    print(json.dumps([path for path in refused if path not in foreign]), flush=True)
    while sys.stdin not in select.select([sys.stdin, alarm], [], [])[0]:
        os.read(alarm, 1 << 16)
        for descriptor in [d for d in held if fcntl.fcntl(d, fcntl.F_GETLEASE) != fcntl.F_RDLCK]:
            path, copy, status = held.pop(descriptor)
            if (writers := _waiting_for(status.st_ino)) and all(map(_is_unrelated, writers)):
                foreign.add(path)
            else:
                _copy(descriptor, path, copy, status)
            os.close(descriptor)
    for descriptor, (path, copy, status) in held.items():
        with suppress(OSError):
            now = os.stat(path)
            if os.path.samestat(now, status) and now.st_ctime_ns == status.st_ctime_ns:
                continue
        _copy(descriptor, path, copy, status)
    print(json.dumps(sorted(foreign)), flush=True)


def _copy(descriptor: int, path: str, copy: str, status: os.stat_result) -> None:
    """Make the same two files as `Backups.keep`. `status` is the file's when it was leased."""
    if os.path.exists(f"{copy}.json"):
        return
    with open(copy, "wb") as file:
        while os.sendfile(file.fileno(), descriptor, None, 1 << 30):
            pass
    os.chmod(copy, status.st_mode)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    with open(f"{copy}.json", "w") as entry:
        found = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        json.dump({"path": path, "signature": found}, entry)


def _waiting_for(inode: int) -> list[int]:
    """Return the processes that are waiting for the lease on a file.

    `/proc/locks` lists a lease as `3: LEASE BREAKING UNLCK 88 fe:00:INODE 0 EOF`, and then each
    process that waits for it as `3: -> LEASE BREAKER WRITE PID <none>:0 0 EOF`.
    """
    with suppress(OSError), open("/proc/locks") as locks:
        rows = [line.split() for line in locks if "LEASE" in line]
        numbers = {row[0] for row in rows if row[5].endswith(f":{inode}")}
        return [int(row[5]) for row in rows if row[0] in numbers and row[1] == "->"]
    return []


def _open_as_output_elsewhere(paths: set[str]) -> set[str]:
    """Return those of the files that an unrelated program has open for writing only, as a log."""
    found = set()
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # It has ended, or it is another user's.
            for entry in os.scandir(f"/proc/{process}/fd"):
                path = os.readlink(entry.path)
                # The mode of the link shows how the file was opened.
                is_output = path in paths and os.lstat(entry.path).st_mode & 0o600 == 0o200
                if is_output and _is_unrelated(int(process)):
                    found.add(path)
    return found


def _is_unrelated(process: int) -> bool:
    """Whether a process is surely not the one that runs the step, nor one that it started."""
    runner = os.getppid()
    try:
        if process <= 0 or os.getsid(process) == os.getsid(runner):
            return False
        while process not in (0, runner):
            with open(f"/proc/{process}/stat", "rb") as status:
                process = int(status.read().rpartition(b")")[2].split()[1])  # This is its parent.
    except OSError:
        return False
    return process != runner


if __name__ == "__main__":
    main()
