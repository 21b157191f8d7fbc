_target_: tests.training.toy.ToyNetwork
noise_source: null
