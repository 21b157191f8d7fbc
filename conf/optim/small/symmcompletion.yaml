defaults: [_muon]
