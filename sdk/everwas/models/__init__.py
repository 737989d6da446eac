"""The bodies of requests and replies, shared by the service and the client."""
