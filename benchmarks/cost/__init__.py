"""What capsand costs beside its peers."""
