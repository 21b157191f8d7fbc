defaults: [sfa_rfa]
