"""What a database's client library, and a server on this machine, show. Nothing connects."""
