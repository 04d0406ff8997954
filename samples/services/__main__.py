import sys

from samples.hang import running
from samples.services import command
from samples.services.backends import backends

with backends() as environment:
    arguments = command(sys.argv[1], sys.argv[2], "healthy" in sys.argv[3:])
    with running(arguments, env=environment) as service:
        input(f"Try `triage attach {service.pid}`. Enter ends it. ")
