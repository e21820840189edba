"""The same turns through each way in: the client, the blocking client, HTTP and their streams."""
