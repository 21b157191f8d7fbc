# The released network. pointmend.networks.SymmCompletion documents each argument.
defaults:
  - _self_
  - optional symmcompletion_on@_here_: ${data}

_target_: pointmend.networks.SymmCompletion
input_points: 2048
key_points: 512
factors: [2, 8]
width: 128
attention_width: 64
neighbours: 16
heads: 4
append_input: false
scale: 1.0
