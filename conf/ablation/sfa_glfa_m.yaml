# @package _global_
# GLFA's m for 4, 5 and 6 levels. The published network has 3 of 5.
defaults:
  - _grid
  - override /model: sfa_glfa
  - _self_

hydra:
  sweeper:
    params:
      variant: published,levels_4_m_2,levels_4_m_3,levels_4_m_4,levels_5_m_2,levels_5_m_4,levels_5_m_5,levels_6_m_3,levels_6_m_4,levels_6_m_5,levels_6_m_6

plot: {x: model.glfa_levels, lines: model.levels, unset: 3}

report:
  title: Effect of m in SFA-GLFA
  quoted: false
  headings: {test: Known, novel: Novel, model.glfa_levels: m}
  rows:
    4 levels: model.levels=4
    5 levels: model.levels=5
    6 levels: model.levels=6
    m = 2: [variant=levels_4_m_2, variant=levels_5_m_2]
    m = 3: [variant=levels_4_m_3, variant=published, variant=levels_6_m_3]
    m = 4: [variant=levels_4_m_4, variant=levels_5_m_4, variant=levels_6_m_4]
    m = 5: [variant=levels_5_m_5, variant=levels_6_m_5]
    m = 6: [variant=levels_6_m_6]
