"""What happens beside training, on every backend."""
