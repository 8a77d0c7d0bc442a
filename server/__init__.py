"""The server side: the ServerApp, its round loop and its run folder."""
