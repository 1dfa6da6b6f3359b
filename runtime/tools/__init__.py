"""The agent tools, each written once and free of any protocol."""
