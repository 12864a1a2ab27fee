"""One small class for each kind of column: it learns what may be kept, and turns cells into features and back."""
