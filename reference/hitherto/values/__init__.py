"""Python values as JSON: their types, their stored form, and how they are made again."""
