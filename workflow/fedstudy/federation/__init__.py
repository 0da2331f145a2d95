"""The server's round and the clients' app, which talk through Flower's messages."""
