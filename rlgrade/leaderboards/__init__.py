"""Optional feature: ranks a class by an item's metric."""
