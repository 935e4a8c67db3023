"""What a tree sample says: splits and consensus trees."""
