"""Runs the AWS CLI's own code for each connection, in processes that have loaded it already.

A request is the arguments, an empty line, the environment and another empty line. The answer is the exit code on
a line, and then standard output, or standard error after a failure.
"""

import contextlib
import gc
import os
import socket
import sys
import tempfile
import threading
from typing import BinaryIO, NoReturn

import awscli.clidriver

DRIVER = awscli.clidriver.create_clidriver()
# A test may hold a call back while it makes others.
WORKERS = 16


def lines(request: BinaryIO) -> list[str]:
    return list(iter(lambda: request.readline().decode().rstrip("\n"), ""))


def answer(request: BinaryIO) -> bytes:
    arguments = lines(request)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(line.split("=", 1) for line in lines(request))
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        os.dup2(out.fileno(), 1)
        os.dup2(err.fileno(), 2)
        code = awscli.clidriver.AWSCLIEntryPoint(DRIVER).main(arguments)
        sys.stdout.flush()
        sys.stderr.flush()
        output = err if code else out
        output.seek(0)
        return b"%d\n%s" % (code, output.read())


def end_with_parent(pipe: int) -> NoReturn:
    os.read(pipe, 1)
    os._exit(0)


def serve(listener: socket.socket) -> NoReturn:
    while True:
        # The caller may have been killed at any point.
        with contextlib.suppress(OSError, ValueError), listener.accept()[0] as client:
            with client.makefile("rb") as request:
                client.sendall(answer(request))


def main() -> None:
    # Most of the CLI's start is spent on these.
    DRIVER.subcommand_table["ec2"].subcommand_table["describe-volumes"].arg_table
    loader = DRIVER.session.get_component("data_loader")
    loader.load_service_model("ec2", "endpoint-rule-set-1")
    loader.load_data_with_path("endpoints")
    gc.freeze()
    listener = socket.create_server(("127.0.0.1", 0))
    print("listening on %s:%d" % listener.getsockname(), flush=True)
    workers_end, parents_end = os.pipe()
    for _ in range(WORKERS):
        if os.fork() == 0:
            os.close(parents_end)
            threading.Thread(target=end_with_parent, args=[workers_end]).start()
            serve(listener)
    os.wait()


if __name__ == "__main__":
    main()
