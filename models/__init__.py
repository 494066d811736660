"""Networks, point operators and losses: tensors in, tensors out."""
