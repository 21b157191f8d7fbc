network:
  format_version: 1
  network: SolidMendNet
  name: mend_solid
  arguments:
    input_points: 64
    output_points: 256
    surface_points: 48
    encoded_points: 32
    point_widths:
    - 8
    code_widths:
    - 8
    - 8
    known_tokens: 8
    missing_tokens: 8
    mirrors:
    - z
    width: 32
    rounds:
    - 1
    local_attention: true
    children: 2
    patch_width: 8
    loose_share: 0.45
    locator_widths:
    - 4
    - 8
    field_widths:
    - 4
    - 8
    up_widths:
    - 4
    - 8
    sideways_share: 0.1
  input_points: 64
loss:
  __object__: pointmend.WeightedLoss
  arguments:
    terms:
      final:
        __object__: pointmend.SampledChamfer
        arguments:
          stage: final
          samples: 2048
          target_points: null
          squares: 1.0
      crowding:
        __object__: pointmend.Crowding
        arguments:
          stage: centres
          spacing: 0.03
          neighbours: 3
      seeds:
        __object__: pointmend.SampledChamfer
        arguments:
          stage: seeds
          samples: 2048
          target_points: 768
          squares: 0.0
      skeleton:
        __object__: pointmend.SampledChamfer
        arguments:
          stage: skeleton
          samples: 2048
          target_points: 768
          squares: 0.0
    weights:
      final: 1.0
      crowding: 0.06
      seeds: 0.4
      skeleton: 0.25
      placement: 1.0
      heading: 0.05
      occupancy: 0.05
      uncertainty: 0.015
      up: 0.05
      reframing: 0.15
    ramps: null
optimizer:
  __optimizer__: pointmend.Muon
  arguments:
    lr: 0.004
    weight_decay: 0.02
    fused: false
schedule:
  __object__: pointmend.WarmupCosine
  arguments:
    warmup: 0.03
n_points: null
compile: false
lr: 0.004
