"""`everwas learn`: reads history on this machine, and sends what it finds through the client."""
