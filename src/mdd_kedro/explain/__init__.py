"""Which regions and connections drive a model's predictions."""
