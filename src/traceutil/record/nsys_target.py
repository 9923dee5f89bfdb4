"""The script that nsys starts, which starts the job.

nsys mixes its own lines into its target's output, takes signals for itself, and has its own exit
status. So the job gets the user's streams from here, and its id and status go back by a pipe.
"""

import os
import subprocess
import sys


def main(replies: int, streams: list[int], command: list[str]) -> None:
    os.set_inheritable(replies, False)
    for standard, number in enumerate(streams):
        os.dup2(number, standard)
        os.close(number)
    try:
        job = subprocess.Popen(command, close_fds=False, process_group=0)
    except OSError:
        return  # with no reply, the job is tried without nsys, which reports why it cannot start
    os.write(replies, f"{job.pid}\n".encode())
    os.write(replies, f"{job.wait()}\n".encode())


if __name__ == "__main__":
    replies, *streams = map(int, sys.argv[1:5])
    main(replies, streams, sys.argv[5:])
