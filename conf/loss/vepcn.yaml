# The weights for VE-PCN's dataset and Completion3D. vepcn_on/ has those of other datasets.
defaults:
  - _self_
  - optional vepcn_on@_here_: ${data}

_target_: pointmend.losses.WeightedLoss
weights:
  chamfer: 1.0e+4
  sharp: 300.0
  occupancy: 100.0
  density: 1.0e+10
  locality: 0.3
  edge_chamfer: ${.chamfer}
  edge_occupancy: ${.occupancy}
  edge_density: ${.density}
  edge_locality: ${.locality}
terms:
  chamfer: {_target_: pointmend.losses.Chamfer, stage: final, kind: l1}
  sharp: {_target_: pointmend.losses.Sharp, stage: final, form: released}
  occupancy: {_target_: pointmend.losses.Occupancy, stage: final, balanced: true}
  density: {_target_: pointmend.losses.Density, stage: final}
  locality: {_target_: pointmend.losses.Locality, stage: final}
  edge_chamfer: {_target_: pointmend.losses.Chamfer, stage: edges, kind: "${..chamfer.kind}"}
  edge_occupancy:
    _target_: pointmend.losses.Occupancy
    stage: edges
    balanced: ${..occupancy.balanced}
  edge_density: {_target_: pointmend.losses.Density, stage: edges}
  edge_locality: {_target_: pointmend.losses.Locality, stage: edges}
