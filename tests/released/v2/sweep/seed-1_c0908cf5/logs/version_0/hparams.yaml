network:
  format_version: 1
  network: FC
  name: fc
  arguments:
    input_points: 64
    point_widths:
    - 4
    code_widths:
    - 4
    - 4
    decoder_widths:
    - 4
    output_points: 32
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
    weights:
      final: 1.0
    ramps: null
optimizer:
  __optimizer__: torch.AdamW
  arguments:
    lr: 0.004
    weight_decay: 0.0
    fused: true
schedule:
  __object__: pointmend.WarmupCosine
  arguments:
    warmup: 0.03
n_points: null
compile: false
lr: 0.004
