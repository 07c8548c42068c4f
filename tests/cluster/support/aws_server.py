"""Runs the AWS CLI's own code for each connection, in a fork of a process that has loaded it.

A request is the arguments, an empty line, the environment and another empty line. The answer is the exit code on
a line, and then standard output, or standard error after a failure.
"""

import gc
import os
import socketserver
import sys
import tempfile

import awscli.clidriver

DRIVER = awscli.clidriver.create_clidriver()


class Call(socketserver.StreamRequestHandler):
    def lines(self) -> list[str]:
        return list(iter(lambda: self.rfile.readline().decode().rstrip("\n"), ""))

    def handle(self) -> None:
        arguments = self.lines()
        os.environ.update(line.split("=", 1) for line in self.lines())
        outputs = [tempfile.TemporaryFile(), tempfile.TemporaryFile()]
        for descriptor, file in enumerate(outputs, 1):
            os.dup2(file.fileno(), descriptor)
        code = awscli.clidriver.AWSCLIEntryPoint(DRIVER).main(arguments)
        sys.stdout.flush()
        sys.stderr.flush()
        output = outputs[code != 0]
        output.seek(0)
        self.wfile.write(b"%d\n%s" % (code, output.read()))


def main() -> None:
    # Most of the CLI's start is spent on these.
    DRIVER.subcommand_table["ec2"].subcommand_table["describe-volumes"].arg_table
    loader = DRIVER.session.get_component("data_loader")
    loader.load_service_model("ec2", "endpoint-rule-set-1")
    loader.load_data_with_path("endpoints")
    gc.freeze()
    server = socketserver.ForkingTCPServer(("127.0.0.1", 0), Call)
    print("listening on %s:%d" % server.server_address, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
