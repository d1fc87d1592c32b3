"""What ``GuidedAugment`` knows of PyG's objects. PyG itself is never imported."""
