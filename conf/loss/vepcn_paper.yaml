# The terms and weights as the paper states them. On PCN it only sets sharp and locality to 0.
defaults: [vepcn, _self_]

weights:
  chamfer: 1.0e+4
  occupancy: 100.0
  density: 1.0e+10
terms:
  chamfer: {kind: l2}
  sharp: {form: paper}
  occupancy: {balanced: false}
