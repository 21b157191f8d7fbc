network:
  format_version: 1
  network: AdaPoinTr
  name: adapointr
  arguments:
    input_points: 64
    sampled: 32
    centres: 16
    queries: 16
    edge_widths:
    - 4
    - 4
    - 4
    - 4
    - 4
    width: 12
    heads: 2
    depths:
    - 1
    - 1
    code_width: 8
    patch_points: 4
    denoising_queries: 4
    scale: 1.0
  input_points: 64
loss:
  __object__: pointmend.WeightedLoss
  arguments:
    terms:
      final:
        __object__: pointmend.Chamfer
        arguments:
          stage: final
          kind: l1
          floor: 0.0
      coarse:
        __object__: pointmend.Chamfer
        arguments:
          stage: coarse
          kind: l1
          floor: 0.0
    weights:
      final: 1.0
      coarse: 1.0
      denoising: 0.5
    ramps: null
optimizer:
  __optimizer__: pointmend.MatrixDecayAdamW
  arguments:
    lr: 0.0001
    weight_decay: 0.0005
    fused: true
schedule:
  __object__: pointmend.EpochDecay
  arguments:
    every: 21
    factor: 0.9
    floor: 0.02
    momentum: 0.9
    warmup: 0
n_points: null
compile: false
lr: 0.0001
