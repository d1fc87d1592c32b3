"""The paper's tables and its lambda sweep."""
