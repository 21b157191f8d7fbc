# @package _global_
# Each component of MendNet removed or replaced.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: mend
      variant: published,no_symmetry,one_mirror,no_known_tokens,global_attention,one_round,adamw

report:
  title: Components of MendNet
  quoted: false
  rows:
    MendNet: variant=published
    No mirror images: variant=no_symmetry
    One mirror image: variant=one_mirror
    No known tokens: variant=no_known_tokens
    Global attention: variant=global_attention
    One round: variant=one_round
    AdamW: variant=adamw
