# The default for evaluation: the network that ckpt holds.
