_target_: tests.training.toy.CudaOnlyNetwork
