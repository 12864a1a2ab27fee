"""Keys, personal details and free text: finding them, and making what takes their place."""
