defaults: [pcn]
