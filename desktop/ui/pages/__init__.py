"""The pages of the main window. Each is created when first opened."""
