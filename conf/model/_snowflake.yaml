input_points: 2048
centres: [512, 128]
start_points: 512
factors: [1, 4, 8]
width: 128
attention_width: 64
code_width: 512
group_size: 16
scale: 1.0
