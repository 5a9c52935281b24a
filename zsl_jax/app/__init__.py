"""The pages on which a person labels samples, and the servers. Workflows give them their data."""
