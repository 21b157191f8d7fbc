defaults: [_sfa, _self_]

aggregation: rfa
