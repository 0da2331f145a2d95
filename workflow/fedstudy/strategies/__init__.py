"""The built-in methods, a file each, with their server and client sides together."""
