"""From a user's files and PyG objects to the graphs and batches that training works on."""
