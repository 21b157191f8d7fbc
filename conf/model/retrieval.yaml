# For evaluation only. It needs no checkpoint.
_target_: pointmend.networks.Retrieval
input_points: 2048
shapes: null  # the number of reference shapes; null: the entire training split
